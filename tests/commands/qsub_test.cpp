#include <gtest/gtest.h>

#include "cli/torque/qsub/directives.hpp"
#include "cli/torque/qsub/paths.hpp"
#include "cli/torque/qsub/submission.hpp"
#include "cli/torque/qsub/variables.hpp"
#include "common/model/error.hpp"

namespace sublet::torque {
namespace {

using namespace std::string_literals;
using Words = std::vector<std::string>;

class Qsub : public testing::Test {
 protected:
  pb::Submit submit(std::string_view script, const Words& arguments = {}) {
    std::vector<Option> options = read_directives(script, "job.pbs", "#PBS", notes);
    const CommandLine line = parse_command_line(arguments, qsub_syntax);
    options.insert(options.end(), line.options.begin(), line.options.end());
    return describe_job(in_force(settings_of(options)), "dir/my job.pbs", submitter);
  }

  // The exit code and the message.
  std::string refusal(std::string_view script, const Words& arguments = {}) {
    try {
      submit(script, arguments);
    } catch (const Error& error) {
      return fmt::format("{} {}", exit_code(error.fault()), error.what());
    }
    return "accepted";
  }

  static Environment as_map(const google::protobuf::RepeatedPtrField<pb::Variable>& variables) {
    Environment map;
    for (const auto& variable : variables) map[variable.name()] = variable.value();
    return map;
  }

  Submitter submitter{
      "head", "/usr", {{"HOME", "/usr"}, {"B", "x,\n\"y\""}, {"PBS_O_INITDIR", "/"}}};
  Notes notes;
};

TEST_F(Qsub, ReadsPackedAndContinuedDirectivesUpToARemark) {
  const auto job =
      submit("#!/bin/sh\n##PBS -h\n  #PBS -Nsim -joe \\\n -l nodes=1#excl # it's -z\n");
  EXPECT_EQ(job.options().name(), "sim");
  EXPECT_EQ(job.options().join(), pb::JobOptions::INTO_OUTPUT);
  EXPECT_FALSE(job.options().hold());
  EXPECT_EQ(as_map(job.options().resources()), (Environment{{"nodes", "1#excl"}}));
  EXPECT_EQ(notes, Notes{});
}

TEST_F(Qsub, IgnoresALateDirectiveAndSaysWhere) {
  EXPECT_EQ(submit("#PBS -N early\nset -e\n#PBS -N late\n").options().name(), "early");
  ASSERT_EQ(notes.size(), 1);
  EXPECT_TRUE(notes[0].starts_with("job.pbs:3: ignored")) << notes[0];
}

TEST_F(Qsub, RepairsTypographyOutsidePlainQuotes) {
  const auto job = submit("#PBS\u00a0\u2013A \u201clab 7\u201d -N 'a\u2013b'\n");
  EXPECT_EQ(job.options().account(), "lab 7");
  EXPECT_EQ(job.options().name(), "a\u2013b");
  EXPECT_EQ(notes.size(), 1);
}

TEST_F(Qsub, CommandLineReplacesEvenABadResourceAndKeepsTheOthers) {
  const auto job = submit("#PBS -l walltime=HH:MM,mem=3G\n", {"job.pbs", "-l", "Walltime=90"});
  EXPECT_EQ(as_map(job.options().resources()),
            (Environment{{"mem", "3gb"}, {"walltime", "00:01:30"}}));
}

TEST_F(Qsub, ABadResourceKeepsTorquesWordsAndNamesItsPlace) {
  const std::string message = refusal("\n\n#PBS -l walltime=x\n");
  EXPECT_TRUE(message.starts_with(
      "168 submit error (Illegal attribute or resource value for Resource_List.walltime: "))
      << message;
  EXPECT_TRUE(message.ends_with(") [job.pbs:3]")) << message;
}

TEST_F(Qsub, RefusesWhatItCannotHonour) {
  EXPECT_EQ(refusal("#PBS -X\n"), "2 Sublet does not support X11 forwarding (-X) [job.pbs:1]");
  EXPECT_TRUE(refusal("", {"-t", "5-1"}).starts_with("235 "));
  EXPECT_TRUE(refusal("", {"-Wdepend=afterok:x"}).starts_with("208 "));
  EXPECT_TRUE(refusal("", {"-N", "a b"}).starts_with("2 illegal -N value"));
  EXPECT_TRUE(refusal("", {"-l", "mem=1gb,"}).starts_with("2 illegal -l value"));
  EXPECT_TRUE(refusal("#PBS -N 'a\n").starts_with("1 unmatched '"));
  EXPECT_EQ(refusal("", {"-c", "none"}), "accepted");
}

TEST_F(Qsub, ADefaultNameIsMadeToFit) { EXPECT_EQ(submit("").options().name(), "my_job.pbs"); }

TEST_F(Qsub, TakesSeveralAttributesInOneOption) {
  const auto job = submit("", {"-W", "umask=022,on_preempt=end,x=a,b"});
  EXPECT_EQ(job.options().umask(), 18);
  EXPECT_TRUE(job.options().may_be_ended());
  EXPECT_EQ(job.options().extension(), "a,b");
}

TEST_F(Qsub, KeepsVariablesByteForByte) {
  EXPECT_EQ(listed_variables("A='x,y',B,C=k=v,D", submitter),
            (Environment{{"A", "x,y"}, {"B", "x,\n\"y\""}, {"C", "k=v"}, {"D", ""}}));
}

TEST_F(Qsub, ListedVariablesAddUpAndBeatExportedOnes) {
  EXPECT_EQ(as_map(submit("#PBS -v A=1,B=2\n", {"-V", "-v", "A=3"}).environment()),
            (Environment{{"A", "3"},
                         {"B", "2"},
                         {"HOME", "/usr"},
                         {"PBS_O_HOME", "/usr"},
                         {"PBS_O_WORKDIR", "/usr"}}));
}

TEST_F(Qsub, ResolvesOutputPaths) {
  EXPECT_EQ(stream_path("./out", submitter), "/usr/out");
  EXPECT_EQ(stream_path("bin", submitter), "/usr/bin/");
  EXPECT_EQ(stream_path("head:out", submitter), "$HOME/out");
  EXPECT_EQ(stream_path("head:", submitter), "$HOME/");
  EXPECT_EQ(stream_path("$PBS_JOBID/out", submitter), "/usr/$PBS_JOBID/out");
  EXPECT_THROW(stream_path("no-such-directory/out", submitter), Error);
  EXPECT_THROW(stream_path("elsewhere:/out", submitter), Error);
}

TEST_F(Qsub, NormalisesScriptsFromOtherSystems) {
  EXPECT_EQ(to_unix_text("\xef\xbb\xbfx\r\ny\r\n", "f", notes), "x\ny\n");
  EXPECT_EQ(to_unix_text("x\ry\r", "f", notes), "x\ny\n");
  EXPECT_EQ(to_unix_text("x\ntr -d '\r'\n", "f", notes), "x\ntr -d '\r'\n");
  EXPECT_EQ(to_unix_text("\xff\xfex\0\x3d\xd8\x00\xde"s, "f", notes), "x\U0001f600");
  EXPECT_THROW(to_unix_text("ELF\0"s, "f", notes), Error);
  std::string script = "\n \n#!/bin/sh\n";
  move_interpreter_line_first(script, "f", notes);
  EXPECT_EQ(script, "#!/bin/sh\n");
}

}  // namespace
}  // namespace sublet::torque
