// A large cluster's slots by kind, and within a kind by their room and by when they will be empty.
#pragma once

#include <unordered_map>

#include "scheduler-hooks/mix.hpp"

namespace sublet::scheduler {

class HostIndex {
 public:
  // What the slots of one kind share. Kinds are in this order, which is that of the preferences.
  struct Traits {
    bool is_guest = false;
    unsigned cards = 0;
    unsigned cpus = 0;
    // Rounded, since no two machines of a model report quite the same.
    Bytes memory = 0;
    Bytes scratch = 0;
    std::vector<Priority> priorities;  // of all the host's slots
    std::size_t slot = 0;
    Node node;                         // without its name
    std::vector<std::string> windows;  // that name the host

    auto operator<=>(const Traits&) const = default;
  };

  struct Member {
    std::int64_t key = 0;
    std::uint64_t serial = 0;  // of the host, in the order of filing
    const HostView* host = nullptr;

    bool operator<(const Member& other) const {
      return std::tie(key, serial) < std::tie(other.key, other.serial);
    }
  };
  using Members = std::set<Member>;

  // Slots that have the same room, but for their memory.
  struct Shelf {
    // How much a start would disturb guests, be likely to meet the owner, or wait for the host.
    unsigned unrest = 0;
    unsigned cpus = 0;  // none if a sibling holds the host
    unsigned gpus = 0;
    std::string image;  // that a bootable slot is ready with

    auto operator<=>(const Shelf&) const = default;
  };

  struct Kind {
    // A host without names and with the largest sizes. Only a member that a job names can meet a
    // requirement that this fails.
    HostView paragon;
    std::size_t slot = 0;
    std::vector<std::string> windows;
    Members by_size;                  // the largest first
    std::map<Shelf, Members> vacant;  // by free memory
    Members draining;                 // those in service, by when their jobs will have ended
  };

  explicit HostIndex(const ClusterView& cluster);

  void add(const HostView& host);
  // After a change in what it does, as opposed to what it is.
  void update(const HostView& host);
  void remove(const HostView& host);

  const std::map<Traits, Kind>& kinds() const { return kinds_; }
  // Those that have this name, or a node that has.
  std::vector<const HostView*> hosts_named(std::string_view word) const;
  // Without the images' bounds.
  const Mix& mix() const { return mix_; }
  // Of the bootable slots: the first end of a boot after this time.
  std::optional<Time> next_ready_after(Time time) const;
  // Of a job that is stopped, when the last of its parts resumes.
  Time resumes_at(JobNumber job) const;

 private:
  using Kinds = std::map<Traits, Kind>;

  struct SlotFile {
    Kinds::iterator kind;
    std::optional<std::pair<std::map<Shelf, Members>::iterator, Members::iterator>> vacant;
    std::optional<Members::iterator> draining;
  };

  struct File {
    std::uint64_t serial = 0;
    std::vector<SlotFile> slots;
    std::optional<BootShare> boot;
    std::vector<std::pair<JobNumber, Time>> stops;
  };

  void file_room(SlotFile& file, const HostView& host, std::uint64_t serial);
  static void unfile_room(SlotFile& file);
  static void file_end(SlotFile& file, std::optional<Member> member);
  void count(const File& file, int sign);

  const ClusterView& cluster_;
  Kinds kinds_;
  std::unordered_map<const HostView*, File> files_;
  std::unordered_multimap<std::string, const HostView*> by_name_;  // in lower case
  std::uint64_t filed_ = 0;
  Mix mix_;
  std::multiset<Time> ready_times_;
  std::multiset<std::pair<JobNumber, Time>> stops_;
};

inline const HostIndex& index_of(const ClusterView& cluster) { return cluster.index.get(cluster); }

// Whoever changes a host's load, occupants or image calls this.
inline void refile(ClusterView& cluster, const HostView& host) {
  if (HostIndex* index = cluster.index.peek()) index->update(host);
}

}  // namespace sublet::scheduler
