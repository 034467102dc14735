#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "common/model/text.hpp"
#include "scheduler-hooks/hooks.hpp"
#include "scheduler-hooks/shortlist.hpp"

namespace sublet::scheduler {
namespace {

using Places = std::span<const Place>;

bool is_same_word(std::string_view one, std::string_view other) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(one, other, {}, lower, lower);
}

bool has_word(std::span<const std::string> words, std::string_view word) {
  return std::ranges::any_of(words, [word](auto& known) { return is_same_word(known, word); });
}

bool node_answers_to(Place place, std::string_view word) {
  return is_same_word(place.node().name, word) || is_same_word(place.host->name, word) ||
         has_word(place.node().properties, word);
}

// A user can give an image any name, so it speaks only to its owner's jobs and to those that name
// it, and only in words that the site does not use.
bool image_answers_to(const ClusterView& cluster, const Wish& wish, Place place,
                      std::string_view word) {
  if (place.image == nullptr || !has_word(place.image->properties, word)) return false;
  if (place.image->owner.empty()) return true;
  const std::string lowered = lower_case(word);
  return (place.image->name == wish.shape.image || place.image->owner == wish.shape.user) &&
         !cluster.site_words.contains(lowered) && !cluster.node_words.contains(lowered);
}

bool answers_to(const ClusterView& cluster, const Wish& wish, Place place, std::string_view word) {
  return node_answers_to(place, word) || image_answers_to(cluster, wish, place, word);
}

bool may_use(const ImageView& image, const std::string& user) {
  return !image.users || image.users->contains(user);
}

std::string hint_at_images(const ClusterView& cluster, const Wish& wish) {
  for (const ImageView& image : cluster.images) {
    const auto is_its_word = [&](auto& word) { return has_word(image.properties, word); };
    if (!may_use(image, wish.shape.user) ||
        std::ranges::none_of(wish.request.required, is_its_word))
      continue;
    if (!image.owner.empty() && image.owner != wish.shape.user)
      return fmt::format("; another user's image is asked for with -l image={}", image.name);
    if (std::ranges::count(typical_places(cluster, wish), &image, &Place::image) > 0) continue;
    return fmt::format(
        "; the image {} needs a slot that {}", image.name,
        image.owner.empty() ? "is bootable or has a pool" : "has a pool for users' images");
  }
  return "";
}

template <class Field>
auto largest(Places places, Field HostLoad::* field) {
  Field most = 0;
  for (const Place place : places) most = std::max(most, place.host->load.*field);
  return most;
}

// The host marks the slots that its cards cannot be passed into.
unsigned cards_at(Place place) {
  return std::ranges::count(place.node().properties, "no_gpus") > 0 ? 0 : place.host->cards;
}

constexpr Requirement serves_queue{
    [](const ClusterView& cluster, const Wish& wish, Place place) {
      if (wish.demand.admin) return place.node().takes_admin;
      const std::string& bound_to = place.node().queue;
      return bound_to.empty() ? !cluster.bound_queues.contains(wish.shape.queue)
                              : bound_to == wish.shape.queue;
    },
    [](const Wish& wish) { return "serves the queue " + wish.shape.queue; },
    [](const ClusterView&, const Wish& wish, Places) {
      return fmt::format("no node serves the queue {}{}", wish.shape.queue,
                         wish.demand.admin ? ": none has admin_slot_enabled set" : "");
    }};

constexpr Requirement suits_queue{
    [](const ClusterView& cluster, const Wish& wish, Place place) {
      return std::ranges::all_of(cluster.queues.at(wish.shape.queue).required, [&](auto& word) {
        return answers_to(cluster, wish, place, word);
      });
    },
    [](const Wish&) { return std::string("has the queue's required_property"); },
    [](const ClusterView&, const Wish& wish, Places) {
      return fmt::format("no node has the required_property of the queue {}", wish.shape.queue);
    }};

constexpr Requirement is_no_other_tenants{
    [](const ClusterView&, const Wish& wish, Place place) {
      return place.node().tenant.empty() || place.node().tenant == wish.shape.tenant;
    },
    [](const Wish&) { return std::string("is not another tenant's"); },
    [](const ClusterView&, const Wish&, Places failed) {
      return fmt::format("every node that would do is a tenant's; its members submit with -A {}",
                         failed[0].node().tenant);
    }};

constexpr Requirement has_account{
    [](const ClusterView& cluster, const Wish& wish, Place place) {
      const auto hosts = cluster.strangers.find(wish.shape.user);
      return hosts == cluster.strangers.end() || !hosts->second.contains(place.host->name);
    },
    [](const Wish& wish) { return "has an account for " + wish.shape.user; },
    [](const ClusterView&, const Wish& wish, Places failed) {
      const bool is_one = failed.front().host == failed.back().host;
      return fmt::format(
          "the user {} has no account on host {}{}; that is asked again every few minutes",
          wish.shape.user, failed.front().host->name, is_one ? "" : " or any other that would do");
    },
    Demands::all};

constexpr Requirement has_properties{
    [](const ClusterView& cluster, const Wish& wish, Place place) {
      return std::ranges::all_of(wish.request.required, [&](auto& word) {
        return answers_to(cluster, wish, place, word);
      });
    },
    [](const Wish& wish) { return "has " + join(wish.request.required, " and "); },
    [](const ClusterView& cluster, const Wish& wish, Places) {
      return fmt::format("no node of the queue {} has the name or property {}{}", wish.shape.queue,
                         join(wish.request.required, " together with "),
                         hint_at_images(cluster, wish));
    }};

constexpr Requirement is_not_excluded{
    [](const ClusterView& cluster, const Wish& wish, Place place) {
      return std::ranges::none_of(wish.request.excluded, [&](auto& word) {
        return answers_to(cluster, wish, place, word);
      });
    },
    [](const Wish& wish) { return "is not " + join(wish.request.excluded, " or "); },
    [](const ClusterView&, const Wish& wish, Places) {
      return fmt::format("^{} rules out every node that would do",
                         join(wish.request.excluded, ":^"));
    }};

constexpr Requirement has_cpus{
    [](const ClusterView&, const Wish& wish, Place place) {
      return wish.demand.cpus <= place.host->load.cpus;
    },
    [](const Wish& wish) { return fmt::format("has {} CPUs", wish.demand.cpus); },
    [](const ClusterView&, const Wish& wish, Places failed) {
      return fmt::format("it asks for {} CPUs, and the largest node that would do has {}",
                         wish.demand.cpus, largest(failed, &HostLoad::cpus));
    }};

constexpr Requirement has_memory{
    [](const ClusterView&, const Wish& wish, Place place) {
      return wish.demand.memory <= place.host->load.memory;
    },
    [](const Wish& wish) {
      return fmt::format("has {} of memory", approximate_size(wish.demand.memory));
    },
    [](const ClusterView&, const Wish& wish, Places failed) {
      return fmt::format("it asks for {} of memory, and the largest node that would do has {}",
                         format_size(wish.demand.memory),
                         format_size(largest(failed, &HostLoad::memory)));
    }};

constexpr Requirement has_gpus{
    [](const ClusterView&, const Wish& wish, Place place) {
      return wish.demand.gpus == 0 || wish.demand.gpus <= cards_at(place);
    },
    [](const Wish& wish) { return fmt::format("has {} GPUs", wish.demand.gpus); },
    [](const ClusterView&, const Wish& wish, Places failed) {
      unsigned most = 0;
      for (const Place place : failed) most = std::max(most, cards_at(place));
      if (most == 0) return std::string("it asks for GPUs, and no node that would do offers any");
      return fmt::format("it asks for {} GPUs, and the largest node that would do has {}",
                         wish.demand.gpus, most);
    }};

constexpr Requirement has_scratch{
    [](const ClusterView&, const Wish& wish, Place place) {
      return wish.demand.scratch <= place.host->scratch;
    },
    [](const Wish& wish) {
      return fmt::format("has {} of scratch space", approximate_size(wish.demand.scratch));
    },
    [](const ClusterView&, const Wish& wish, Places failed) {
      Bytes most = 0;
      for (const Place place : failed) most = std::max(most, place.host->scratch);
      return fmt::format(
          "it asks for {} of scratch space, and the largest node that would do has {}",
          format_size(wish.demand.scratch), most == 0 ? "none" : approximate_size(most));
    }};

// Freezing frees no card, and parking one can fail.
constexpr Requirement keeps_its_cards{
    [](const ClusterView&, const Wish& wish, Place place) {
      return !wish.shape.avoids_requeue || wish.demand.gpus == 0 ||
             place.load().priority != Priority::low ||
             std::ranges::count(place.host->load.slots, Priority::high, &SlotLoad::priority) == 0;
    },
    [](const Wish&) { return std::string("cannot lose its GPUs to an owner"); },
    [](const ClusterView&, const Wish&, Places) {
      return std::string(
          "it is not rerunnable, and on every node that would do an owner may take its GPUs; "
          "drop -r n, or add -W on_preempt=end to be ended instead");
    }};

constexpr Requirement spares_the_unrerunnable{
    [](const ClusterView&, const Wish& wish, Place place) {
      return !wish.shape.avoids_requeue || wish.demand.admin || !place.node().requeues;
    },
    [](const Wish&) { return std::string("never requeues its guests"); },
    [](const ClusterView&, const Wish&, Places) {
      return std::string(
          "it is not rerunnable, and every node that would do requeues its guests; "
          "drop -r n, or add -W on_preempt=end to be ended instead");
    }};

constexpr Requirement takes_parallel_jobs{
    [](const ClusterView&, const Wish& wish, Place place) {
      return !wish.parallel || wish.shape.cluster || place.node().takes_parallel;
    },
    [](const Wish&) { return std::string("takes jobs with several nodes"); },
    [](const ClusterView&, const Wish&, Places) {
      return std::string(
          "it needs several nodes, and each that would do has no_multinode_jobs set or is on no "
          "network");
    }};

constexpr Requirement is_never_preempted{
    [](const ClusterView&, const Wish& wish, Place place) {
      return !wish.shape.never_preempted || wish.demand.admin ||
             place.load().priority != Priority::low;
    },
    [](const Wish&) { return std::string("is never preempted"); },
    [](const ClusterView&, const Wish&, Places) {
      return std::string(
          "it asks never to be preempted, and every node that would do is lent by its owner; drop "
          "-W on_preempt=never");
    }};

// A pool makes no slot with an image for a job that would do without.
constexpr Requirement runs_the_image{
    [](const ClusterView& cluster, const Wish& wish, Place place) {
      if (place.image == nullptr) return wish.shape.image.empty() && !wish.shape.cluster;
      if (!may_use(*place.image, wish.shape.user) || wish.demand.admin) return false;
      if (!wish.shape.image.empty()) return place.image->name == wish.shape.image;
      const auto needs_it = [&](const std::string& word) {
        return !node_answers_to(place, word) && image_answers_to(cluster, wish, place, word);
      };
      return place.node().bootable || std::ranges::any_of(wish.request.required, needs_it) ||
             std::ranges::any_of(cluster.queues.at(wish.shape.queue).required, needs_it);
    },
    [](const Wish& wish) {
      return wish.shape.image.empty() ? "has a system that its user may use"
                                      : "can run the image " + wish.shape.image;
    },
    [](const ClusterView& cluster, const Wish& wish, Places) {
      if (wish.shape.image.empty() && wish.shape.cluster) {
        return fmt::format(
            "a cluster needs an image, as in nodes=2:debian13, that a slot's pool can run{}; see "
            "`sublet image list`",
            hint_at_images(cluster, wish));
      }
      if (wish.shape.image.empty())
        return fmt::format("no node has a system that {} may use", wish.shape.user);
      const auto image = std::ranges::find(cluster.images, wish.shape.image, &ImageView::name);
      if (image == cluster.images.end() || !may_use(*image, wish.shape.user))
        return fmt::format("there is no image {} that {} may use; see `sublet image list`",
                           wish.shape.image, wish.shape.user);
      return fmt::format(
          "no node of the queue {} {}", wish.shape.queue,
          image->owner.empty() ? "is bootable or has a pool" : "has a pool for users' images");
    }};

constexpr Requirement makes_cluster_nodes{
    [](const ClusterView&, const Wish& wish, Place place) {
      return !wish.shape.cluster || (place.node().clusters && place.node().pool != Pool::none);
    },
    [](const Wish&) { return std::string("can hold a cluster's node"); },
    [](const ClusterView&, const Wish& wish, Places) {
      return fmt::format(
          "no slot of the queue {} has a pool of containers or of QEMU's machines, which a cluster "
          "needs",
          wish.shape.queue);
    }};

constexpr Requirement is_on_the_network{
    [](const ClusterView&, const Wish& wish, Place place) {
      if (!wish.shape.cluster) return true;
      const ClusterOffer& offer = *place.node().clusters;
      return wish.shape.cluster->needs_trunk ? offer.has_trunk : offer.has_vxlan;
    },
    [](const Wish&) { return std::string("can carry the cluster's network"); },
    [](const ClusterView&, const Wish& wish, Places) {
      return std::string(
          wish.shape.cluster->needs_trunk
              ? "its network is a VLAN, and no host that would do has the key `trunk`"
              : "no host that would do has an address at which the others reach it");
    }};

constexpr Requirement has_the_volume{
    [](const ClusterView&, const Wish& wish, Place place) {
      return !wish.shape.cluster || wish.shape.cluster->volume_store.empty() ||
             wish.shape.cluster->volume_store == place.node().clusters->volume_store;
    },
    [](const Wish&) { return std::string("has the cluster's volume"); },
    [](const ClusterView&, const Wish&, Places) {
      return std::string("no host that would do has its volume; see `sublet volume list`");
    }};

constexpr Requirement suits_the_images_kind{
    [](const ClusterView&, const Wish& wish, Place place) {
      if (place.image == nullptr) return true;
      if (!wish.shape.cluster) return !place.image->is_disk;
      const Node& node = place.node();
      if (place.image->is_disk) return node.clusters->is_machine;
      const bool is_sealed = wish.shape.cluster->is_sealed || !place.image->owner.empty();
      return !is_sealed || (node.confines && !node.clusters->is_machine);
    },
    [](const Wish&) { return std::string("is of the kind that its image needs"); },
    [](const ClusterView&, const Wish& wish, Places failed) {
      const ImageView& image = *failed[0].image;
      if (!image.is_disk) {
        return std::string(
            "a cluster with a login node, a volume or a user's image needs a pool of containers "
            "for users' images");
      }
      return fmt::format("the image {} is a whole disk, which runs only {}", image.name,
                         wish.shape.cluster ? "in a slot with the driver kvm or qemu and a pool"
                                            : "in a cluster; see `sublet cluster create`");
    }};

constexpr Requirement has_a_sound_image{
    [](const ClusterView&, const Wish&, Place place) {
      return place.image == nullptr || place.image->trouble.empty();
    },
    [](const Wish&) { return std::string("has an image that may be booted"); },
    [](const ClusterView&, const Wish&, Places failed) {
      return fmt::format("the image {} {}", failed[0].image->name, failed[0].image->trouble);
    },
    Demands::standing};

constexpr Requirement boots_the_image{
    [](const ClusterView&, const Wish&, Place place) {
      return place.image == nullptr || !place.image->failures.contains(place.node().name);
    },
    [](const Wish&) { return std::string("can boot its image at present"); },
    [](const ClusterView&, const Wish&, Places failed) {
      const std::string& node = failed[0].node().name;
      return fmt::format("the image {} has failed on every node that would do; on {}: {}",
                         failed[0].image->name, node, failed[0].image->failures.at(node));
    },
    Demands::all};

constexpr std::array all_requirements{serves_queue,
                                      makes_cluster_nodes,
                                      runs_the_image,
                                      suits_queue,
                                      has_properties,
                                      is_not_excluded,
                                      suits_the_images_kind,
                                      is_on_the_network,
                                      has_the_volume,
                                      has_cpus,
                                      has_memory,
                                      has_gpus,
                                      has_scratch,
                                      is_no_other_tenants,
                                      is_never_preempted,
                                      spares_the_unrerunnable,
                                      keeps_its_cards,
                                      takes_parallel_jobs,
                                      has_a_sound_image,
                                      has_account,
                                      boots_the_image};

}  // namespace

std::span<const Requirement> requirements() { return all_requirements; }

bool meets_requirements(const ClusterView& cluster, const Wish& wish, Place place,
                        Demands demands) {
  return std::ranges::all_of(all_requirements, [&](const Requirement& requirement) {
    return requirement.counts_in < demands || requirement.is_met(cluster, wish, place);
  });
}

void add_places(std::vector<Place>& places, const ClusterView& cluster, const HostView& host,
                std::size_t slot) {
  const Node& node = host.nodes[slot];
  if (!node.bootable) places.push_back({&host, slot});
  if (!node.bootable && node.pool == Pool::none) return;
  for (const ImageView& image : cluster.images) {
    if (node.bootable ? image.owner.empty() && !image.is_disk
                      : image.owner.empty() || node.confines)
      places.push_back({&host, slot, &image});
  }
}

std::vector<Place> all_places(const ClusterView& cluster) {
  std::vector<const HostView*> hosts;
  hosts.reserve(cluster.hosts.size());
  for (const auto& [name, host] : cluster.hosts) hosts.push_back(&host);
  std::ranges::stable_sort(hosts, {}, &HostView::position);
  std::vector<Place> places;
  for (const HostView* host : hosts) {
    for (std::size_t slot = 0; slot < host->nodes.size(); ++slot)
      add_places(places, cluster, *host, slot);
  }
  return places;
}

}  // namespace sublet::scheduler
