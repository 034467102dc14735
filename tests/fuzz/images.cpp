// Images, and what they are made from. Nothing is unpacked, and no tool is run.
#include <zstd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "images/building/recipe.hpp"
#include "images/digest.hpp"
#include "images/format/image_reader.hpp"
#include "images/format/tar_reader.hpp"
#include "images/importing/readers.hpp"
#include "tests/fuzz/area.hpp"

namespace sublet::fuzz {
namespace {

using namespace images;

constexpr Limits limits{.unpacked_size = 4 * mebibyte, .entries = 1000};
constexpr std::size_t block = 512;

Source source_of(std::string bytes) {
  return [whole = std::move(bytes), is_given = false]() mutable {
    return std::exchange(is_given, true) ? std::string_view() : std::string_view(whole);
  };
}

std::string padded(std::string_view bytes) {
  return std::string(bytes) + std::string((block - bytes.size() % block) % block, '\0');
}

// A search would hardly ever hit on a checksum. So an archive is given as lines of "TYPE NAME
// REST": tar's letter for the type, and a link's target or else the data, in which '|' is a
// newline.
std::string tar_of(std::string_view listing) {
  constexpr std::size_t longest_field = 100;
  std::string tar;
  for (std::string_view line : split(listing, '\n')) {
    if (line.size() < 2) continue;
    const char type = line[0];
    line.remove_prefix(2);
    const std::string_view name = line.substr(0, line.find(' '));
    std::string data(line.substr(std::min(name.size() + 1, line.size())));
    std::ranges::replace(data, '|', '\n');
    const std::string target = type == '1' || type == '2' ? std::exchange(data, "") : "";
    std::string header = fmt::format("{}0000755 0000000 0000000 {:011o} 00000000000 {:8}{}{}",
                                     padded(std::string(name) + '\0').substr(0, longest_field),
                                     data.size(), "", type, target.substr(0, longest_field));
    header = padded(header).replace(257, 8,
                                    std::string_view("ustar\0"
                                                     "00",
                                                     8));
    const auto add = [](unsigned sum, unsigned char byte) { return sum + byte; };
    header.replace(148, 6,
                   fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0U, add)));
    tar += header + padded(data);
  }
  return tar + std::string(2 * block, '\0');
}

std::string compressed(std::string_view bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
  return packed;
}

void require_sound(const Tree& tree) {
  require(tree.unpacked_size() <= limits.unpacked_size, "the limit holds");
  tree.walk([](const std::string& path, const Node& node) {
    require_readable(path, [&] { return clean_path(path) == path; });
    require(node.is_directory() || node.children.empty(), "only directories hold files");
  });
}

void image(std::string_view listing) {
  const Contents contents = read_image(source_of(compressed(tar_of(listing))), limits);
  require(contents.unpacked_size <= limits.unpacked_size, "the limit holds");
  require(printable(contents.system) == contents.system, "the system's name is printable");
}

// A root, and after each tab a layer over it.
void layers(std::string_view listings) {
  const Scratch spool;
  Draft draft(limits, spool);
  auto read = read_tarball;
  for (const std::string_view listing : split(listings, '\t'))
    std::exchange(read, apply_layer)(source_of(tar_of(listing)), draft);
  require_sound(draft.tree());
}

// The archive also has the file "layer", whose digest is written as '@'.
void container(std::string_view listing) {
  const std::string layer = tar_of("0 etc/profile true");
  Digest digest;
  digest.add(layer);
  const auto pieces = split(listing, '@');
  const Scratch spool;
  Draft files(limits, spool);
  read_tarball(source_of(tar_of(
                   join(std::vector<std::string>(pieces.begin(), pieces.end()), digest.finish()))),
               files);
  files.write_text("layer", layer);
  if (!is_container_image(files)) fail("it is a plain root");
  Draft root = files.another();
  read_container_image(files, {.limits = limits, .platform = "amd64"}, root);
  require_sound(root.tree());
}

// The one compression that does not go through libarchive. The input follows its magic number.
void gzip(std::string_view bytes) {
  const Source plain = decompressed(source_of("\x1f\x8b\x08" + std::string(bytes)));
  is_tar(read_whole(plain));
  require(plain().empty(), "what has ended stays so");
}

void qcow2(std::string_view bytes) {
  if (!is_qcow2(bytes)) fail("it is another format");
  const Scratch disk;
  disk.append(bytes);
  check_qcow2(disk);
  require(bytes.substr(8, 8).find_first_not_of('\0') == std::string_view::npos,
          "a disk names no other file");
}

void recipe(std::string_view text) {
  // Scripts are read, so they must be in the recipe's own folder.
  const bool names_scripts = lower_case(text).find("scripts") != std::string::npos;
  if (names_scripts && text.find_first_of("/\\") != std::string_view::npos) return;
  write_in_own_folder("recipe.toml", text);
  const Recipe found = find_recipe(own_folder() / "recipe.toml");
  require((found.distribution == nullptr) != found.base.empty(), "a recipe has one origin");
  for (const std::string& package : found.packages)
    require(!package.starts_with('-'), "no package passes for an option");
}

constexpr auto parsers = std::to_array<Parser>({
    {"image", image},
    {"layers", layers},
    {"container", container},
    {"gzip", gzip},
    {"qcow2", qcow2},
    {"recipe", recipe},
});

}  // namespace

Area images_area() { return {"images", parsers}; }

}  // namespace sublet::fuzz
