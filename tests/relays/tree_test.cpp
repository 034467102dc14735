#include "server-integration/relays/tree.hpp"

#include "tests/unit/helpers.hpp"

namespace sublet::server {
namespace {

using test::refuses;
using testing::ElementsAre;
using testing::IsEmpty;

pb::RelayCommand giving(const RelayTree::Parents& parents,
                        pb::RelayCommand::Verb verb = pb::RelayCommand::SET) {
  pb::RelayCommand command;
  command.set_verb(verb);
  for (const auto& [host, relays] : parents) {
    command.add_branches()->add_hosts(host);
    command.mutable_branches()->rbegin()->mutable_relays()->Assign(relays.begin(), relays.end());
  }
  return command;
}

TEST(RelayTree, RoutesThroughAHostsOwnRelaysAndThenTheirs) {
  RelayTree tree({});
  tree.change(giving({{"n", {"b", "a"}}, {"a", {"top"}}, {"b", {"up1", "up2", "top"}}}));
  EXPECT_THAT(tree.route_of("n"), ElementsAre("b", "a", "up1", "up2"));
  EXPECT_THAT(tree.route_of("a"), ElementsAre("top"));
  EXPECT_THAT(tree.route_of("top"), IsEmpty());
}

TEST(RelayTree, SaysWhoMustBeTold) {
  RelayTree tree({});
  tree.change(giving({{"n", {"a"}}, {"a", {"old"}}, {"other", {"b"}}}));
  EXPECT_THAT(tree.change(giving({{"a", {"new"}}})), ElementsAre("a", "n", "new", "old"));
  EXPECT_THAT(tree.change(giving({{"a", {"new"}}})), IsEmpty());
}

TEST(RelayTree, RefusesACircleAndChangesNothing) {
  RelayTree tree({});
  tree.change(giving({{"n", {"a"}}, {"a", {"b"}}}));
  for (const RelayTree::Parents& wrong :
       {RelayTree::Parents{{"b", {"x", "n"}}, {"m", {"a"}}}, {{"m", {"m"}}}}) {
    EXPECT_THAT([&] { tree.change(giving(wrong)); }, refuses(Fault::bad_value, "its own relay"));
  }
  EXPECT_THAT([&] { tree.change(giving({{"m", {"a,b"}}})); }, refuses(Fault::bad_value, "name"));
  EXPECT_THAT(tree.route_of("m"), IsEmpty());
  tree.change(giving({{"b", {"n"}}}, pb::RelayCommand::REPLACE));
  EXPECT_THAT(tree.route_of("b"), ElementsAre("n"));
}

TEST(RelayTree, IsStored) {
  RelayTree tree({});
  tree.change(giving({{"n", {"a", "b"}}, {"gone", {"a"}}}));
  tree.change(giving({{"gone", {}}}));
  Changes changes;
  tree.take_changes(changes);
  Entries stored;
  for (const auto& [key, bytes] : changes.entries) {
    if (bytes) stored[key] = *bytes;
  }
  const RelayTree restored(stored);
  EXPECT_THAT(restored.relays_of("n"), ElementsAre("a", "b"));
  EXPECT_THAT(restored.relays().at("a"), ElementsAre("n"));
}

}  // namespace
}  // namespace sublet::server
