#pragma once

#include "images/making/draft.hpp"

namespace sublet::images {

struct Import {
  os::Path input;  // "-" is standard input
  Limits limits;
  // Where the input holds several systems: a partition's number, or an image's tag.
  std::string choice;
  std::string platform;  // of a container image, as in "arm64"; by default this machine's
  std::vector<std::string> machine;  // if set, a disk is kept whole, and declares this
};

// Makes an image of a root tarball or directory, a container image or a disk, whichever the input
// turns out to be. It mounts nothing, and root parses a file only as the user nobody.
void import_image(const Import& request, const Scratch& output);

}  // namespace sublet::images
