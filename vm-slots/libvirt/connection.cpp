#include "vm-slots/libvirt/connection.hpp"

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include <mutex>

#include "common/model/error.hpp"
#include "common/os/shared_library.hpp"
#include "common/os/worker.hpp"

// With all that it needs, libvirt would be a third of the memory of a host that has only
// containers.
#define LIBVIRT(function) SUBLET_IMPORT("libvirt.so.0", function)

namespace sublet::vm {
namespace {

// A libvirtd that hangs counts as lost after this many unanswered pings, which ends our calls.
constexpr int ping_interval_s = 5;
constexpr unsigned most_unanswered_pings = 5;

[[noreturn]] void fail_libvirt(std::string_view action) {
  fail("libvirt cannot {}: {}", action, LIBVIRT(virGetLastErrorMessage)());
}

void check(int result, std::string_view action) {
  if (result < 0) fail_libvirt(action);
}

// libvirt has one event loop in a process, and no way to take it down again.
void start_event_thread() {
  static std::once_flag once;
  std::call_once(once, [] {
    LIBVIRT(virSetErrorFunc)(nullptr, [](void*, virErrorPtr) {});  // the default prints each error
    check(LIBVIRT(virEventRegisterDefaultImpl)(), "follow events");
    os::start_thread([](const std::stop_token&) {
      while (LIBVIRT(virEventRunDefaultImpl)() == 0) {
      }
    }).detach();
  });
}

void notify(void* handler) noexcept { (*static_cast<Connection::OnEvent*>(handler))(); }

void on_close(virConnectPtr, int, void* handler) noexcept { notify(handler); }

int on_lifecycle(virConnectPtr, virDomainPtr, int event, int, void* handler) noexcept {
  if (event == VIR_DOMAIN_EVENT_STOPPED) notify(handler);
  return 0;
}

// Gives libvirt a copy of the handler, which it frees once no call of it is under way.
template <class Register>
int subscribe(const Connection::OnEvent& handler, Register register_callback) {
  auto copy = std::make_unique<Connection::OnEvent>(handler);
  const int result = register_callback(copy.get(), [](void* given) {
    std::default_delete<Connection::OnEvent>()(static_cast<Connection::OnEvent*>(given));
  });
  check(result, "follow events");
  std::ignore = copy.release();
  return result;
}

void set_parameter(virDomainPtr domain, const char* name, virTypedParameter parameter) {
  std::string_view(name).copy(parameter.field, sizeof parameter.field - 1);
  check(LIBVIRT(virDomainSetSchedulerParameters)(domain, &parameter, 1),
        "limit the machine's CPU time");
}

}  // namespace

void Domain::Free::operator()(virDomain* domain) const { LIBVIRT(virDomainFree)(domain); }

unsigned Domain::id() const { return LIBVIRT(virDomainGetID)(handle_.get()); }

bool Domain::is_paused() const {
  int state = VIR_DOMAIN_NOSTATE;
  check(LIBVIRT(virDomainGetState)(handle_.get(), &state, nullptr, 0), "tell the machine's state");
  return state == VIR_DOMAIN_PAUSED;
}

void Domain::set_paused(bool paused) {
  if (paused) return check(LIBVIRT(virDomainSuspend)(handle_.get()), "pause the machine");
  // Unlike pausing, resuming twice is an error.
  if (is_paused()) check(LIBVIRT(virDomainResume)(handle_.get()), "resume the machine");
}

void Domain::destroy() {
  if (LIBVIRT(virDomainDestroy)(handle_.get()) < 0 &&
      LIBVIRT(virGetLastErrorCode)() != VIR_ERR_NO_DOMAIN &&
      LIBVIRT(virGetLastErrorCode)() != VIR_ERR_OPERATION_INVALID) {  // it had ended, or was ending
    fail_libvirt("end the machine");
  }
}

std::string Domain::xml() const {
  const std::unique_ptr<char, void (*)(void*)> text(LIBVIRT(virDomainGetXMLDesc)(handle_.get(), 0),
                                                    ::free);
  if (!text) fail_libvirt("describe the machine");
  return text.get();
}

void Domain::set_attached(const std::string& device_xml, bool attached) {
  if (attached)
    return check(LIBVIRT(virDomainAttachDevice)(handle_.get(), device_xml.c_str()), "attach it");
  check(LIBVIRT(virDomainDetachDevice)(handle_.get(), device_xml.c_str()), "detach it");
}

void Domain::set_scheduler_parameter(const char* name, long long value) {
  set_parameter(handle_.get(), name, {.type = VIR_TYPED_PARAM_LLONG, .value = {.l = value}});
}

void Domain::set_scheduler_parameter(const char* name, unsigned value) {
  set_parameter(handle_.get(), name, {.type = VIR_TYPED_PARAM_UINT, .value = {.ui = value}});
}

void Connection::Close::operator()(virConnect* connection) const {
  LIBVIRT(virConnectUnregisterCloseCallback)(connection, on_close);
  LIBVIRT(virConnectClose)(connection);
}

Connection::Connection(const std::string& uri, const OnEvent& on_event) {
  start_event_thread();
  handle_.reset(LIBVIRT(virConnectOpen)(uri.c_str()));
  if (!handle_) fail_libvirt("reach its daemon");
  check(LIBVIRT(virConnectSetKeepAlive)(handle_.get(), ping_interval_s, most_unanswered_pings),
        "watch its daemon");
  subscribe(on_event, [this](void* handler, virFreeCallback free_handler) {
    return LIBVIRT(virConnectRegisterCloseCallback)(handle_.get(), on_close, handler, free_handler);
  });
  subscription_ = subscribe(on_event, [this](void* handler, virFreeCallback free_handler) {
    // libvirt casts it back by the kind of event. Compilers allow the cast by way of void().
    const auto callback = reinterpret_cast<void (*)()>(on_lifecycle);
    return LIBVIRT(virConnectDomainEventRegisterAny)(
        handle_.get(), nullptr, VIR_DOMAIN_EVENT_ID_LIFECYCLE, VIR_DOMAIN_EVENT_CALLBACK(callback),
        handler, free_handler);
  });
}

Connection::~Connection() {
  LIBVIRT(virConnectDomainEventDeregisterAny)(handle_.get(), subscription_);
}

bool Connection::is_alive() const { return LIBVIRT(virConnectIsAlive)(handle_.get()) == 1; }

std::string Connection::confinement() const {
  virSecurityModel security{};
  check(LIBVIRT(virNodeGetSecurityModel)(handle_.get(), &security), "name its security model");
  const std::string model = security.model;
  return model == "apparmor" || model == "selinux" ? model : "";
}

Domain Connection::create_paused(const std::string& xml) {
  virDomainPtr domain =
      LIBVIRT(virDomainCreateXML)(handle_.get(), xml.c_str(), VIR_DOMAIN_START_PAUSED);
  if (domain == nullptr) fail_libvirt("start the machine");
  return Domain(domain);
}

std::optional<Domain> Connection::find(const std::string& name) {
  virDomainPtr domain = LIBVIRT(virDomainLookupByName)(handle_.get(), name.c_str());
  if (domain != nullptr) return Domain(domain);
  if (LIBVIRT(virGetLastErrorCode)() != VIR_ERR_NO_DOMAIN) fail_libvirt("look for the machine");
  return std::nullopt;
}

}  // namespace sublet::vm
