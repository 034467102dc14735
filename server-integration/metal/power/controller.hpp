#pragma once

#include <memory>

#include "server-integration/metal/metal.pb.h"

namespace sublet::power {

// A machine's management controller. Each call blocks, and throws with the controller's words.
class Controller {
 public:
  virtual ~Controller() = default;

  virtual bool is_off() = 0;
  // At once, as by the plug.
  virtual void switch_off() = 0;
  // And has it boot from the network this time.
  virtual void switch_on() = 0;
};

std::unique_ptr<Controller> connect_ipmi(const pb::Controller& settings,
                                         const std::string& password);
std::unique_ptr<Controller> connect_redfish(const pb::Controller& settings,
                                            const std::string& password);

}  // namespace sublet::power
