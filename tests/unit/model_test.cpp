#include "common/model/host_range.hpp"
#include "common/model/job.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/resources.hpp"
#include "common/model/text.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::test {
namespace {

using testing::ElementsAre;

TEST(Sizes, TakeTorquesSpellingsAndFractions) {
  for (const auto& [text, bytes, shown] : std::vector<std::tuple<std::string, Bytes, std::string>>{
           {"3G", 3 * gibibyte, "3gb"},
           {"131072K", 128 * mebibyte, "131072kb"},
           {"1234B", 1234, "1234b"},
           {"010mb", 10 * mebibyte, "10mb"},
           {"1.5gb", 1536 * mebibyte, "1536mb"},
           {"2 GiB", 2 * gibibyte, "2gb"},
           {"57.4gb", 61'632'780'698, "58778mb"},
           {"4kw", 32 * kibibyte, "32kb"}}) {
    EXPECT_EQ(parse_size(text), bytes) << text;
    EXPECT_EQ(canonical_size(text), shown);
  }
  for (const char* text : {"", "gb", "12xb", "-1", "1e9", "1.2.3", "1,5gb", "99999pb"}) {
    EXPECT_THAT([&] { parse_size(text); }, refuses(Fault::bad_value)) << text;
  }
}

TEST(Times, ReadMinutesBeforeHours) {
  for (const auto& [text, shown] :
       std::vector<std::pair<std::string, std::string>>{{"300", "00:05:00"},
                                                        {"10:00", "00:10:00"},
                                                        {"90:00", "01:30:00"},
                                                        {"2:01:00:00", "49:00:00"},
                                                        {"59.6", "00:01:00"},
                                                        {"1W2d3h4m5s", "219:04:05"},
                                                        {"1h 30m", "01:30:00"}}) {
    EXPECT_EQ(format_duration(parse_duration(text)), shown);
  }
  for (const char* text :
       {"", "HH:MM:SS", "1-00:00:00", "1::2", "1:2:3:4:5", "1h30", "-5", "9999999w"}) {
    EXPECT_THAT([&] { parse_duration(text); }, refuses(Fault::bad_value)) << text;
  }
}

TEST(NodeSpecs, TakeMetaCentrumsAdditions) {
  const NodeSpec spec = parse_node_spec("2:ppn=4:mem=1gb:fast:^old:^host=n7+big:gpu=1#excl#ib");
  EXPECT_TRUE(spec.exclusive);
  EXPECT_EQ(spec.node_count(), 3);
  EXPECT_THAT(spec.parts, ElementsAre(NodePart{2, 4, 0, gibibyte, {"fast", "ib"}, {"old", "n7"}},
                                      NodePart{1, 1, 1, 0, {"big", "ib"}}));
  for (const char* text : {"", "0", "-1", "1.5", "1:ppn=0", "1:ppn=two", "1::a", "1+", "1:^ppn=2",
                           "1:a b", "1:ppn=99999999999"}) {
    EXPECT_THAT([&] { parse_node_spec(text); }, refuses(Fault::bad_value)) << text;
  }
  EXPECT_THAT([] { parse_node_spec("1:pnn=2"); }, refuses(Fault::bad_value, "did you mean 'ppn'"));
}

TEST(NodeSpecs, CannotMultiplyLongPropertiesByManyParts) {
  const std::string parts = join(std::vector<std::string>(1000, "1"), "+");
  const std::string property(300, 'p');
  EXPECT_EQ(node_requests({{"nodes", parts + "#excl:ib"}, {"feature", "fast"}}).size(), 1000);
  EXPECT_THAT([&] { parse_node_spec(parts + "#" + property); },
              refuses(Fault::bad_value, "not a node name"));
  const ResourceList featured{{"nodes", parts}, {"feature", property}};
  EXPECT_THAT([&] { node_requests(featured); }, refuses(Fault::bad_value, "too long"));
}

TEST(Resources, AskForTheSameUnderEverySpelling) {
  const Demand wanted{4, 400 * mebibyte};
  for (const ResourceList& resources :
       std::vector<ResourceList>{{{"nodes", "1:ppn=4"}, {"mem", "400mb"}},
                                 {{"nodes", "1:ppn=4:mem=400mb"}},
                                 {{"ncpus", "4"}, {"pmem", "100mb"}},
                                 {{"procs", "4"}, {"vmem", "400mb"}}}) {
    EXPECT_EQ(node_requests(resources)[0].demand, wanted);
    ResourceList filled = resources;
    fill_defaults(filled, {{"nodes", "1"}, {"mem", "1gb"}, {"walltime", "01:00:00"}});
    EXPECT_EQ(node_requests(filled)[0].demand, wanted);
    EXPECT_EQ(requested_amount(filled, "walltime"), 3600);
  }
  EXPECT_THAT([] { node_requests({{"nodes", "1"}, {"ncpus", "2"}}); }, refuses(Fault::bad_value));
  EXPECT_THAT(without_effect({{"mem", "1gb"}, {"qos", "fast"}, {"vmem", "2gb"}}),
              ElementsAre("qos"));
}

TEST(Resources, CountsWhatTheWholeJobAsksFor) {
  const ResourceList resources{{"nodes", "2:ppn=3+1:mem=1gb"}, {"pmem", "100mb"}};
  EXPECT_EQ(requested_amount(resources, "nodect"), 3);
  EXPECT_EQ(requested_amount(resources, "ncpus"), 7);
  EXPECT_EQ(requested_amount(resources, "mem"), 700 * mebibyte);
}

TEST(HostRanges, ExpandAsAdministratorsWriteThem) {
  EXPECT_THAT(expand_host_range("gpu, n[08-10,3],r[1-2]n[1-2],gpu"),
              ElementsAre("gpu", "n08", "n09", "n10", "n3", "r1n1", "r1n2", "r2n1", "r2n2"));
  for (const char* bad : {"", "a,,b", "n[3-1]", "n[1", "n]1[", "n[a]", "n[1-999999999]", "a b"})
    EXPECT_THAT([&] { expand_host_range(bad); }, refuses(Fault::bad_value)) << bad;
  const std::string long_names = std::string(4000, 'n') + "[1-99999]";
  EXPECT_THAT([&] { expand_host_range(long_names); }, refuses(Fault::bad_value, "at most 253"));
}

TEST(JobIds, ComeInEveryFormThatTorqueTakes) {
  for (const char* text : {"12", "12.head", "12.head.example.org", "12@head", "12.head@head"}) {
    EXPECT_EQ(parse_job_reference(text).value().number, 12) << text;
  }
  for (const char* text : {"", "not-an-id", "12.", "-1", "12 ", "99999999999999999999"})
    EXPECT_FALSE(parse_job_reference(text)) << text;
  EXPECT_EQ(format_cpu_list(std::vector<unsigned>{0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
}

TEST(Text, CannotBreakOutOfALineOrAWord) {
  EXPECT_EQ(printable("a\nb\x1b[2J"), "a\\nb\\x1b[2J");
  EXPECT_EQ(shell_quote("it's $HOME"), "'it'\\''s $HOME'");
}

}  // namespace
}  // namespace sublet::test
