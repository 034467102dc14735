// The kinds of input. Each fills an empty draft.
#pragma once

#include "images/importing/import.hpp"

namespace sublet::images {

void read_tarball(Source tar, Draft& draft);
// Lays a container image's layer over the draft. It reads the source to its end before it adds
// anything.
void apply_layer(Source tar, Draft& draft);

// `files` are those of an OCI layout, or of what `docker save` writes.
bool is_container_image(const Draft& files);
void read_container_image(const Draft& files, const Import& request, Draft& draft);

bool is_qcow2(std::string_view head);
// Throws for a disk that qemu-img must not be given. Converting begins with this.
void check_qcow2(const Scratch& qcow2);
void convert_qcow2(const Scratch& qcow2, const Scratch& raw);
void read_disk(int disk, const Import& request, Draft& draft);

// The ext2, ext3 or ext4 file system that starts at `offset`.
bool ext_holds_root(int disk, Bytes offset);
void read_ext(int disk, Bytes offset, Draft& draft);

}  // namespace sublet::images
