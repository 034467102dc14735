// Runs the commands of the README and the guides, as they are written there.
#include <regex>

#include "tests/image_slots/with_images.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

// These need a package source or systemd, which the sandbox lacks. Each is run by the file named.
std::optional<std::string> runner_of(const std::string& command) {
  for (const auto& [start, file] : {std::pair{"scripts/test", ".ci/run"},
                                    {"scripts/", "tests/packaging/from-a-clone"},
                                    {"sublet image build", "tests/packaging/from-a-clone"},
                                    {"apt ", "tests/packaging/first-days"},
                                    {"systemctl ", "tests/packaging/first-days"},
                                    {"journalctl ", "tests/packaging/first-days"}}) {
    if (command.starts_with(start)) return file;
  }
  return std::nullopt;
}

std::string source(const std::string& file) {
  return os::read_file(os::Path(SUBLET_SOURCE) / file);
}

class Manual : public WithImages<NetworkTest> {
 protected:
  // In a `sh` block, sudo means root and the rest is alice's. In a `console` block, the prompt
  // names the machine on which root types. Other blocks hold no commands.
  void follow(const std::string& page) {
    static const std::regex prompt(R"((\w+)# (.*))");
    static const std::regex remark(" +# .*");
    const std::string text = source(page);
    std::string block;
    for (const std::string_view whole : split(text, '\n')) {
      const std::string line = std::regex_replace(std::string(whole), remark, "");
      if (line.starts_with("```")) {
        ASSERT_THAT(line, testing::AnyOf("```sh", "```console", "```text", "```toml", "```"));
        ASSERT_NE(block.empty(), line == "```") << "a block must name its language";
        block = line.substr(3);
      } else if (std::smatch parts; block == "console" && std::regex_match(line, parts, prompt)) {
        type(parts[1] == "head" ? std::string(sandbox_host) : parts[1].str(), "", parts[2]);
      } else if (block == "sh" && !line.empty()) {
        line.starts_with("sudo ") ? type(sandbox_host, "", line.substr(5))
                                  : type(sandbox_host, "alice", line);
      }
    }
    on(sandbox_host);
  }

  const std::string& transcript() const { return transcript_; }

 private:
  void type(std::string_view machine, const std::string& user, const std::string& command) {
    on(machine);
    become(user);
    if (const auto file = runner_of(command)) {
      EXPECT_THAT(source(*file), HasSubstr(command)) << *file;
      if (command.starts_with("sublet image build")) add_image("debian13");
      return;
    }
    transcript_ += shell((user.empty() ? "export SUDO_USER=alice; " : "") + command) + '\n';
  }

  std::string transcript_;
};

TEST_F(Manual, ReadmeWorks) {
  follow("README.md");
  EXPECT_THAT(transcript(), HasSubstr("The web page is at"));
  EXPECT_THAT(transcript(), HasSubstr("Sublet is down"));
}

TEST_F(Manual, GuideForOwnersWorks) {
  up("--cpus 2");
  shell("qmgr -c 'set queue owner acl_users += alice'; sublet up --web");
  follow("docs/guides/owners.md");
  EXPECT_THAT(transcript(), HasSubstr("reclaimed by alice"));
}

TEST_F(Manual, GuideForUsersWorks) {
  up("--cpus 8 --memory 8gb");
  add_image("debian13");
  shell("sublet up --web");
  const std::string page = source("docs/guides/users.md");
  const auto start = page.find("#!/bin/sh");
  write("job.sh", page.substr(start, page.find("```", start) - start));
  follow("docs/guides/users.md");
  EXPECT_THAT(transcript(), HasSubstr("Can ever run"));
  EXPECT_EQ(exit_status("1"), "0");
}

TEST_F(Manual, GuideForAdminsWorks) {
  shell("grep -q nobody /etc/passwd || echo nobody:x:65534:65534::/:/bin/false >>/etc/passwd");
  shell("grep -q physics /etc/group || echo physics:x:61100:alice >>/etc/group");
  add_machine("n1");
  add_machine("n2");
  follow("docs/guides/admins.md");
  EXPECT_THAT(transcript(), HasSubstr("@physics"));
  EXPECT_THAT(transcript(), HasSubstr("The backup is in"));
}

// A link that leads nowhere is as misleading as a command that fails.
TEST_F(Manual, LinksLeadSomewhere) {
  static const std::regex link(R"(\]\((?!https?:)([^)#]*)(?:#([^)]*))?\))");
  static const std::regex heading(R"(\n#+ ([^\n]*))");
  const os::Path top = SUBLET_SOURCE;
  std::vector<os::Path> pages{top / "README.md", top / "CONTRIBUTING.md"};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(top / "docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry);
  }
  const auto anchors_in = [](const os::Path& page) {
    std::vector<std::string> anchors;
    const std::string text = os::read_file(page);
    for (std::sregex_iterator next(text.begin(), text.end(), heading), end; next != end; ++next) {
      std::string& anchor = anchors.emplace_back(lower_case((*next)[1].str()));
      std::erase_if(anchor,
                    [](unsigned char c) { return std::ispunct(c) && c != '-' && c != '_'; });
      std::ranges::replace(anchor, ' ', '-');
    }
    return anchors;
  };
  for (const os::Path& page : pages) {
    const std::string text = os::read_file(page);
    for (std::sregex_iterator next(text.begin(), text.end(), link), end; next != end; ++next) {
      const os::Path target = (*next)[1] == "" ? page : page.parent_path() / (*next)[1].str();
      EXPECT_TRUE(exists(target) && (!(*next)[2].matched ||
                                     std::ranges::count(anchors_in(target), (*next)[2].str()) > 0))
          << page << " has " << next->str();
    }
  }
}

}  // namespace
}  // namespace sublet::test
