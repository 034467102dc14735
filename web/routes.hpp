// Every route but the page's own files. openapi.yaml describes them, and a test compares the two.
#pragma once

#include "web/call.hpp"

namespace sublet::web {

struct Route {
  std::string_view method;
  std::string_view path;  // with "{name}" for a segment that is a parameter
  Response (*handle)(const Call&);
  std::vector<std::string_view> query;   // the parameters that it takes
  std::vector<std::string_view> fields;  // of its body
  bool is_open = false;                  // to those without a token
  bool is_cim_xml = false;               // whose clients know only Basic authentication
};

using Routes = std::vector<Route>;

Routes cluster_routes();
Routes event_routes();
Routes host_routes();
Routes job_routes();
Routes submission_routes();
Routes metrics_routes();
Routes cim_json_routes();
Routes cim_xml_routes();

Json as_json(const pb::Takeback& takeback);

}  // namespace sublet::web
