// sublet-lxc runs one slot's container, and stays as its monitor.
#include <unistd.h>

#include "common/driver/tenancy.hpp"
#include "common/model/text.hpp"
#include "lxc/container.hpp"

int main(int argc, char** argv) try {
  if (argc < 3) {
    const bool asked = argc == 2 && std::string_view(argv[1]) == "--help";
    sublet::os::write_all(
        asked ? STDOUT_FILENO : STDERR_FILENO,
        "usage: sublet-lxc NAME STATE_DIRECTORY [ROOT [SHARED_FOLDER...] [-- FILE...]]\n"
        "                  [--device=NODE]... [--library=FILE]... [--boot=SCRIPT]... "
        "[--tenant=IDS]\n"
        "                  [--network=SETTINGS [--sealed=FIRST_ID [--volume=FOLDER]]]\n"
        "       sublet-lxc --probe DIRECTORY\n"
        "Runs a slot's container, or tries whether an image there could be given to a tenant;\n"
        "sublet-hostd starts it.\n");
    return asked ? 0 : 2;
  }
  if (std::string_view(argv[1]) == "--probe") {
    sublet::lxc::try_confining(argv[2]);
    return 0;
  }
  sublet::lxc::ContainerSpec spec{argv[1], argv[2]};
  auto* paths = &spec.shared_folders;
  for (int index = 3; index < argc; ++index) {
    const std::string_view word = argv[index];
    if (word == "--") {
      paths = &spec.files;
    } else if (word.starts_with("--device=")) {
      spec.devices.emplace_back(word.substr(word.find('=') + 1));
    } else if (word.starts_with("--library=")) {
      spec.driver_libraries.emplace_back(word.substr(word.find('=') + 1));
    } else if (word.starts_with("--boot=")) {
      spec.boot_scripts.emplace_back(word.substr(word.find('=') + 1));
    } else if (word.starts_with("--tenant=")) {
      spec.tenant = sublet::driver::parse_tenant(word.substr(word.find('=') + 1));
    } else if (word.starts_with("--network=")) {
      spec.network = sublet::driver::parse_guest_network(word.substr(word.find('=') + 1));
    } else if (word.starts_with("--sealed=")) {
      spec.sealed_ids =
          static_cast<uid_t>(sublet::parse_unsigned(word.substr(word.find('=') + 1)).value());
    } else if (word.starts_with("--volume=")) {
      spec.volume = word.substr(word.find('=') + 1);
    } else if (index == 3) {
      spec.root = word;
    } else {
      paths->emplace_back(word);
    }
  }
  sublet::lxc::run_container(spec);
  return 0;
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, std::string("sublet-lxc: ") + error.what() + "\n");
  return 1;
}
