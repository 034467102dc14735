#include "tasks/session.hpp"

#include <algorithm>

namespace sublet::tasks {

Session::Session(Node& node, std::unique_ptr<wire::Channel> channel)
    : node_(node), channel_(std::move(channel)) {
  channel_->set_handlers(
      {[this](const std::string& message) { receive(message); }, [this] { close(); }});
  pb::FromTaskServer ready;
  ready.set_ready(true);
  channel_->send(ready);
}

void Session::close() {
  channel_.reset();
  pending_.clear();
  links_.clear();
  for (const auto& [slot, task] : std::exchange(tasks_, {})) {
    task->detach();
    // At the job's end they have had their signal, and the kill delay is the job's.
    if (!node_.job_is_ending) task->end();
  }
  node_.on_change();
}

void Session::receive(const std::string& message) try {
  pb::ToTaskServer order;
  if (!order.ParseFromString(message)) return close();
  if (order.has_order() && !ordered_) {
    begin(order.order());
  } else if (order.has_input()) {
    for (const auto& [slot, task] : tasks_) task->give_input(order.input());
  } else if (order.has_signal()) {
    for (const auto& [slot, task] : tasks_) task->signal(order.signal());
  } else if (order.has_output_taken()) {
    untaken_ -= std::min<std::size_t>(untaken_, order.output_taken());
    send_pending();
  }
} catch (const std::exception&) {
  close();
}

void Session::begin(const pb::TaskOrder& order) {
  Job& job = node_.job;
  ordered_ = true;
  unreported_ = order.slots_size();
  std::vector<unsigned> own;
  std::vector<std::vector<unsigned>> others;
  try {
    if (order.has_join()) job.join(order.join());
    for (const unsigned slot : order.slots()) {
      const unsigned node = job.node_of(slot);
      const bool is_own = node == job.own_node();
      if (!is_own && (others.empty() || job.node_of(others.back()[0]) != node))
        others.emplace_back();
      (is_own ? own : others.back()).push_back(slot);
    }
  } catch (const std::exception& error) {
    for (const unsigned slot : order.slots()) end_slot(slot, error.what());
    return;
  }
  pass_on(order, others);
  for (const unsigned slot : own) {
    if (order.has_run()) {
      start_task(order.run(), slot);
    } else {
      end_slot(slot, "");
    }
  }
}

void Session::start_task(const pb::TaskCommand& command, unsigned slot) try {
  if (tasks_.contains(slot)) fail("the order names slot {} twice", slot);
  tasks_[slot] = &node_.tasks.emplace_back(
      node_.loop, node_.job, command, slot,
      [this](pb::FromTaskServer news) { report(std::move(news), nullptr); }, node_.on_change);
} catch (const std::exception& error) {
  end_slot(slot, error.what());
}

// Each child gets an equal run of the nodes, and is the first of its run.
void Session::pass_on(pb::TaskOrder order,
                      const std::vector<std::vector<unsigned>>& slots_by_node) {
  const std::size_t nodes = slots_by_node.size();
  const std::size_t children = std::min<std::size_t>(node_.job.radix(), nodes);
  for (std::size_t child = 0; child < children; ++child) {
    order.clear_slots();
    for (std::size_t i = child * nodes / children; i < (child + 1) * nodes / children; ++i) {
      order.mutable_slots()->Add(slots_by_node[i].begin(), slots_by_node[i].end());
    }
    links_.push_back(std::make_unique<Link>(
        node_.loop, node_.job, order,
        [this, child](pb::FromTaskServer news) { report(std::move(news), links_[child].get()); }));
  }
}

void Session::end_slot(unsigned slot, const std::string& failure) {
  pb::FromTaskServer news;
  news.mutable_ended()->set_slot(slot);
  news.mutable_ended()->set_failure(failure);
  pending_.push_back({std::move(news)});
  send_pending();
}

void Session::report(pb::FromTaskServer report, Link* link) {
  if (report.has_input_taken()) return channel_->send(report);
  if (link == nullptr && report.has_ended()) tasks_.erase(report.ended().slot());
  const auto writer = report.has_output() ? tasks_.find(report.output().slot()) : tasks_.end();
  pending_.push_back({std::move(report), link});
  send_pending();
  if (!pending_.empty() && writer != tasks_.end()) writer->second->set_reading(false);
}

// Whoever wrote something may write more only once that has gone on. So a reader that stalls stops
// every task, and no node holds more than a window for each of its links.
void Session::send_pending() {
  for (; !pending_.empty() && untaken_ < window; pending_.pop_front()) {
    const auto& [news, link] = pending_.front();
    channel_->send(news);
    if (news.has_ended()) {
      if (--unreported_ == 0) node_.on_change();
      continue;
    }
    untaken_ += news.output().text().size();
    if (link != nullptr) link->output_taken(news.output().text().size());
    const auto writer = tasks_.find(news.output().slot());
    if (writer != tasks_.end()) writer->second->set_reading(true);
  }
}

}  // namespace sublet::tasks
