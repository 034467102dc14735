#include "cli/torque/mom_hierarchy.hpp"
#include "common/model/text.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::torque {
namespace {

using test::refuses;
using testing::ElementsAre;
using testing::HasSubstr;

class Hierarchy : public testing::Test {
 protected:
  // As "host:relay,relay".
  std::string tree_in(const std::string& text) {
    Notes repairs;
    const pb::RelayCommand command =
        parse_mom_hierarchy(to_unix_text(text, "f", repairs), "f", notes);
    std::vector<std::string> branches;
    for (const auto& branch : command.branches()) {
      const std::vector<std::string> relays(branch.relays().begin(), branch.relays().end());
      branches.push_back(branch.hosts(0) + ":" + join(relays, ","));
    }
    return join(branches, " ");
  }

  Notes notes;
};

TEST_F(Hierarchy, GivesEachHostTheLevelAboveItsHighest) {
  EXPECT_EQ(tree_in("<path><level>a,b</level><level>b,c,d</level><level>e</level></path>\n"
                    "<path><level>f</level><level>d,e</level></path>"),
            "c:a,b d:a,b,f e:f");
  EXPECT_THAT(notes, testing::IsEmpty());
}

TEST_F(Hierarchy, MakesNoCircleOfPathsThatCross) {
  EXPECT_EQ(tree_in("<path><level>a</level><level>b</level></path>"
                    "<path><level>b</level><level>a,c</level></path>"),
            "c:b");
}

TEST_F(Hierarchy, IsReadAsPeopleSaveIt) {
  EXPECT_EQ(tree_in("\xef\xbb\xbf<?xml version=\"1.0\"?>\r\n# racks\r\n\r\n<PATH attr=\"\">\r\n"
                    "\t<Level attr=\"\"> a.example.org:15003 </Level> <!-- b is broken -->\r\n"
                    "\t<level>c,\r\n d ,</level>\r\n</PATH>"),
            "c:a.example.org d:a.example.org");
  EXPECT_THAT(notes, ElementsAre(HasSubstr("relay_port")));
}

TEST_F(Hierarchy, TakesTheFirstFourOfAWideLevel) {
  EXPECT_EQ(tree_in("<path><level>a,b,c,d,e</level><level>n</level></path>"), "n:a,b,c,d");
  EXPECT_THAT(notes, ElementsAre(HasSubstr("first 4")));
}

TEST_F(Hierarchy, NamesTheLineOfAFault) {
  for (const auto& [text, words] : std::map<std::string, std::string>{
           {"n1 np=8", "f:1: <path> must come"},
           {"<path>\n<level>a</level>\n", "f:3: <level> or </path>"},
           {"<path>\n<level>a\n</path>", "f:3: </level> must come"},
           {"<path>\n\n<level>a;b</level></path>", "f:3: 'a;b' is not a host"},
           {"<path><level></level></path>", "names no host"},
           {"\n", "names no host"}}) {
    const std::string& file = text;
    EXPECT_THAT([&] { tree_in(file); }, refuses(Fault::bad_value, words));
  }
}

}  // namespace
}  // namespace sublet::torque
