#include "common/model/select.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

constexpr std::size_t most_chunks = 1'000;

// What a site has defined for its nodes is a property here: `infiniband=true`, `os=debian13`.
void add_property(NodePart& part, const std::string& key, std::string_view value) {
  const std::string word = lower_case(value);
  const bool negated = word == "false" || value.starts_with('^');
  std::string name =
      word == "true" || word == "false" ? key : std::string(value.substr(negated ? 1 : 0));
  const bool is_node = key == "host" || key == "vnode";
  if (!is_plain_name(name) || (!is_node && std::isdigit(name[0]) != 0)) {
    fail(Fault::bad_value,
         "'{}={}' is no property, and a chunk's amounts are ncpus, mem, vmem, ngpus, mpiprocs, "
         "ompthreads and scratch_local",
         printable(key), printable(value));
  }
  if (key == "arch" && word == "linux") return;
  (negated ? part.excluded : part.required).push_back(std::move(name));
}

void apply_item(NodePart& part, std::string_view item) {
  const auto equals = item.find('=');
  if (equals == std::string_view::npos)
    fail(Fault::bad_value, "'{}' is not NAME=VALUE", printable(item));
  const std::string key = lower_case(item.substr(0, equals));
  const std::string_view value = item.substr(equals + 1);
  if (key == "ncpus") {
    part.cpus = parse_count(key, value);
  } else if (key == "ngpus") {
    part.gpus = parse_count(key, value, 0);
  } else if (key == "mpiprocs") {
    part.ranks = parse_count(key, value);
  } else if (key == "ompthreads") {
    part.threads = parse_count(key, value);
  } else if (key == "mem") {
    part.memory = parse_size(value);
  } else if (key == "vmem") {
    part.virtual_memory = parse_size(value);
  } else if (key == "scratch_local" || key == "scratch") {
    part.scratch = parse_size(value);
  } else {
    add_property(part, key, value);
  }
}

NodePart parse_chunk(std::string_view text) {
  NodePart part;
  const auto items = split(text, ':');
  const bool counted = items[0].find('=') == std::string_view::npos;
  if (counted) part.count = parse_count("the number of chunks", items[0]);
  for (const auto item : std::span(items).subspan(counted ? 1 : 0)) apply_item(part, item);
  return part;
}

NodePart packed(std::span<const NodePart> chunks) {
  NodePart whole{.cpus = 0, .threads = chunks[0].threads};
  for (const NodePart& chunk : chunks) {
    const auto add = [&chunk]<class Amount>(Amount& sum, Amount each) {
      if (__builtin_mul_overflow(each, chunk.count, &each) ||
          __builtin_add_overflow(sum, each, &sum))
        fail(Fault::bad_value, "that is too much for one node");
    };
    add(whole.cpus, chunk.cpus);
    add(whole.gpus, chunk.gpus);
    add(whole.ranks, chunk.ranks == 0 ? chunk.cpus : chunk.ranks);
    add(whole.memory, chunk.memory);
    add(whole.virtual_memory, chunk.virtual_memory);
    add(whole.scratch, chunk.scratch);
    whole.required.insert(whole.required.end(), chunk.required.begin(), chunk.required.end());
    whole.excluded.insert(whole.excluded.end(), chunk.excluded.begin(), chunk.excluded.end());
  }
  parse_count("mpiprocs", std::to_string(whole.ranks));
  return whole;
}

}  // namespace

Arrangement parse_place(std::string_view text) {
  using enum Arrangement::Chunks;
  Arrangement arrangement;
  for (const std::string_view item : split(text, ':')) {
    const std::string word = lower_case(item);
    if (word == "free" || word == "pack") {
      arrangement.chunks = word == "free" ? free : pack;
    } else if (word == "scatter" || word == "vscatter") {
      arrangement.chunks = scatter;
    } else if (word == "excl" || word == "exclhost" || word == "shared") {
      arrangement.exclusive = word != "shared";
    } else {
      fail(Fault::bad_value,
           "'{}' is not one of free, pack, scatter, vscatter, excl, exclhost, shared",
           printable(item));
    }
  }
  return arrangement;
}

NodeSpec parse_select(std::string_view text, Arrangement arrangement) {
  const auto chunks = split(trim(text), '+');
  if (chunks.size() > most_chunks) fail(Fault::bad_value, "it has more than {} parts", most_chunks);
  NodeSpec spec{.exclusive = arrangement.exclusive};
  for (const auto chunk : chunks) spec.parts.push_back(parse_chunk(chunk));

  // Chunks of one CPU are what `procs` asks for. Larger ones must stay whole.
  const NodePart& first = spec.parts[0];
  spec.divisible = arrangement.chunks == Arrangement::Chunks::free && !spec.exclusive &&
                   spec.parts.size() == 1 && first.count > 1 && first.cpus == 1 &&
                   first.ranks <= 1 && first.gpus == 0 && first.scratch == 0;
  if (spec.divisible || arrangement.chunks == Arrangement::Chunks::pack)
    spec.parts = {packed(spec.parts)};
  if (spec.divisible) spec.parts[0].ranks = 0;
  return spec;
}

}  // namespace sublet
