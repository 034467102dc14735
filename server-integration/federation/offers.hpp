// What sites tell one another of their room, and where by that a job might start. The site that
// gets the job has the last word, so this need only be right most of the time.
#pragma once

#include "server-integration/batch/batch.hpp"
#include "server-integration/federation/federation.pb.h"

namespace sublet::server {

constexpr int most_nodes_offered = 256;

// For jobs in that queue.
pb::Offer make_offer(const Batch& batch, const std::string& queue);
// Of another site: drops what cannot be used.
void sanitise(pb::Offer& offer);

// Whether the job needs nothing that only its home has.
bool may_travel(const scheduler::Shape& shape);

struct Vacancy {
  std::string site;  // empty for this one
  pb::Offer::Node* node = nullptr;
  Demand demand;  // what the job takes of it
};

struct Search {
  bool counts_jobs = true;  // otherwise every node counts as idle
  bool spans_sites = false;
};

void add_vacancies(std::vector<Vacancy>& vacancies, const std::string& site, pb::Offer& offer);
// In the order of the shape's parts; empty unless there are enough.
std::vector<Vacancy> choose_nodes(const scheduler::Shape& shape, std::vector<Vacancy> vacancies,
                                  Search search);
// Until the site's next offer.
void take_room(std::span<const Vacancy> chosen);
// One for the whole job, unless it spans sites.
std::vector<Posting> postings_for(std::span<const Vacancy> chosen);

}  // namespace sublet::server
