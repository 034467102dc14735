#include "cli/torque/qsub/submission.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "cli/torque/names.hpp"
#include "cli/torque/qsub/directives.hpp"
#include "cli/torque/qsub/paths.hpp"
#include "cli/torque/qsub/place.hpp"
#include "cli/torque/qsub/variables.hpp"
#include "cli/torque/start_time.hpp"
#include "common/model/dependency.hpp"
#include "common/model/index_set.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/resources.hpp"
#include "common/model/stage.hpp"
#include "common/model/text.hpp"
#include "common/wire/convert.hpp"

namespace sublet::torque {
namespace {

constexpr std::size_t longest_name = 256;

bool unfit_for_name(unsigned char c) { return c <= ' ' || c == 0x7f; }

std::string default_name(std::string_view script_name) {
  std::string name(script_name.substr(script_name.rfind('/') + 1, longest_name));
  std::ranges::replace_if(name, unfit_for_name, '_');
  return name;
}

std::string checked_name(const std::string& name) {
  if (name.size() > longest_name) fail(Fault::usage, "it is over {} bytes long", longest_name);
  if (std::ranges::any_of(name, unfit_for_name)) {
    fail(Fault::usage, "'{}' holds a blank or a control character; use _ instead", name);
  }
  return name;
}

std::string one_of(const std::vector<std::string>& choices, const std::string& text) {
  std::string choice = lower_case(text);
  if (std::ranges::count(choices, choice) == 0) {
    fail(Fault::usage, "'{}' is not one of {}", text, join(choices, ", "));
  }
  return choice;
}

int number_between(int least, int most, const std::string& text) {
  const auto number = parse_signed(text);
  if (!number || *number < least || *number > most) {
    fail(Fault::usage, "'{}' is not a number from {} to {}", text, least, most);
  }
  return static_cast<int>(*number);
}

unsigned parse_umask(std::string_view text) {
  unsigned mask = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), mask, text.starts_with('0') ? 8 : 10);
  if (error != std::errc() || end != text.end() || mask > 0777) {
    fail(Fault::usage, "'{}' is not a umask; write it in octal with a leading 0, as in 022", text);
  }
  return mask;
}

pb::JobOptions::Join parse_join(const std::string& text) {
  const std::string choice = one_of({"oe", "eo", "n"}, text);
  if (choice == "n") return pb::JobOptions::SEPARATE;
  return choice == "oe" ? pb::JobOptions::INTO_OUTPUT : pb::JobOptions::INTO_ERROR;
}

std::string checked_mail_points(const std::string& points) {
  if (points != "n" && points != "p" && points.find_first_not_of("abef") != std::string::npos) {
    fail(Fault::usage, "'{}' must be n, p, or some of the letters a, b, e and f", points);
  }
  return points;
}

std::string checked_shells(const std::string& shells) {
  for (const std::string_view shell : split(shells, ',')) {
    if (!shell.starts_with('/')) fail(Fault::usage, "'{}' is not an absolute path", shell);
  }
  return shells;
}

void extend(std::string& list, const std::string& items) {
  if (!items.empty()) list += (list.empty() ? "" : ",") + items;
}

constexpr auto attributes_by_letter =
    std::to_array<std::pair<char, std::string_view>>({{'a', "Execution_Time"},
                                                      {'A', "Account_Name"},
                                                      {'e', "Error_Path"},
                                                      {'F', "job_arguments"},
                                                      {'j', "Join_Path"},
                                                      {'k', "Keep_Files"},
                                                      {'l', "Resource_List"},
                                                      {'m', "Mail_Points"},
                                                      {'M', "Mail_Users"},
                                                      {'N', "Job_Name"},
                                                      {'o', "Output_Path"},
                                                      {'p', "Priority"},
                                                      {'r', "Rerunable"},
                                                      {'S', "Shell_Path_List"},
                                                      {'t', "job_array_request"},
                                                      {'u', "User_List"},
                                                      {'v', "Variable_List"},
                                                      {'h', "Hold_Types"}});

class JobBuilder {
 public:
  JobBuilder(std::string_view script_name, const Submitter& submitter)
      : submitter_(submitter), origin_(origin_variables(submitter)) {
    options_.set_name(default_name(script_name));
    options_.set_submit_directory(submitter.directory);
  }

  void apply(const Setting& setting) {
    constexpr std::string_view need_text = "aAdejkKmMNopPqrStuw";
    try {
      if (setting.value.empty() && need_text.find(setting.letter) != std::string_view::npos) {
        fail(Fault::usage, "it is empty");
      }
      if (setting.letter == 'l') {
        const Resource resource = plausible_resource(setting.name, setting.value);
        wire::append(*options_.mutable_resources(), resource.name, resource.value);
      } else if (setting.letter == 'W') {
        apply_attribute(setting.name, setting.value);
      } else {
        apply_option(setting.letter, setting.value);
      }
    } catch (const Error& error) {
      if (error.fault() != Fault::usage) throw;
      fail(Fault::usage, "illegal -{} value: {}", setting.letter, error.what());
    }
  }

  pb::Submit finish() {
    const std::string& kept = options_.keep_files();
    if (kept.find('o') != std::string::npos) options_.set_output_path("$HOME/");
    if (kept.find('e') != std::string::npos) options_.set_error_path("$HOME/");

    if (options_.interaction() != pb::BATCH && submitter_.environment.contains("TERM"))
      origin_["TERM"] = submitter_.variable("TERM");
    pb::Submit submit;
    *submit.mutable_options() = std::move(options_);
    // merge() never replaces, so the strongest go first.
    Environment environment = std::move(origin_);
    environment.merge(listed_);
    environment.merge(exported_);
    for (const auto& [name, value] : environment) {
      wire::append(*submit.mutable_environment(), name, value);
    }
    return submit;
  }

 private:
  void apply_attribute(const std::string& name, const std::string& value) {
    if (name == "umask") options_.set_umask(parse_umask(value));
    if (name == "job_radix") options_.set_radix(parse_count(name, value, 2));
    if (name == "x") options_.set_extension(value);
    if (name == "group_list") options_.set_group_list(value);
    if (name == "interactive" && one_of({"true", "false"}, value) == "true")
      options_.set_interaction(pb::TERMINAL);
    if (name == "depend") {
      parse_dependencies(value);
      extend(*options_.mutable_depend(), value);
    }
    if (name == "stagein" || name == "stageout") {
      parse_stages(name, value);
      extend(name == "stagein" ? *options_.mutable_stage_in() : *options_.mutable_stage_out(),
             value);
    }
    if (name == "site") {
      const std::string reach(one_of({"any", "home", "span"}, value));
      options_.set_reach(reach == "home"   ? pb::JobOptions::HOME
                         : reach == "span" ? pb::JobOptions::SEVERAL_SITES
                                           : pb::JobOptions::ANY_SITE);
    }
    if (name != "on_preempt") return;
    options_.set_may_be_ended(one_of({"end", "never"}, value) == "end");
    options_.set_never_preempted(!options_.may_be_ended());
  }

  void apply_option(char letter, const std::string& value) {
    switch (letter) {
      case 'a':
        return options_.set_not_before(parse_start_time(value, std::time(nullptr)));
      case 'A':
        return options_.set_account(value);
      case 'I':
        return options_.set_interaction(pb::TERMINAL);
      case 'P':
        options_.set_proxy_for(value.substr(0, value.find(':')));
        if (value.find(':') != std::string::npos)
          options_.set_group_list(value.substr(value.find(':') + 1));
        return;
      case 't':
        parse_array_request(value);
        return options_.set_array(value);
      case 'u':
        return options_.set_user_list(value);
      case 'd':
        options_.set_start_directory(existing_directory(value, submitter_));
        origin_["PBS_O_INITDIR"] = options_.start_directory();
        return;
      case 'e':
        return options_.set_error_path(stream_path(value, submitter_));
      case 'F':
        return options_.set_arguments(value);
      case 'h':
        return options_.set_hold(true);
      case 'j':
        return options_.set_join(parse_join(value));
      case 'k':
        return options_.set_keep_files(one_of({"o", "e", "oe", "eo", "n"}, value));
      case 'K':
        return options_.set_kill_delay_s(number_between(0, std::numeric_limits<int>::max(), value));
      case 'm':
        return options_.set_mail_points(checked_mail_points(value));
      case 'M':
        return options_.set_mail_users(value);
      case 'n':
        return options_.set_exclusive(true);
      case 'N':
        return options_.set_name(checked_name(value));
      case 'o':
        return options_.set_output_path(stream_path(value, submitter_));
      case 'p':
        return options_.set_priority(number_between(-1024, 1023, value));
      case 'q':
        return options_.set_queue(without_server(value, submitter_.host));
      case 'r':
        return options_.set_not_rerunnable(one_of({"y", "n"}, value) == "n");
      case 'S':
        return options_.set_shell(checked_shells(value));
      case 'v':
        for (auto& [name, text] : listed_variables(value, submitter_)) listed_[name] = text;
        return;
      case 'V':
        exported_ = exported_variables(submitter_);
        return;
      case 'w':
        origin_["PBS_O_WORKDIR"] = absolute_path(value, submitter_);
        return;
      default:  // -b, -C, -i, -x and -z steer qsub itself
        return;
    }
  }

  const Submitter& submitter_;
  pb::JobOptions options_;
  Environment origin_;
  Environment listed_;
  Environment exported_;
};

}  // namespace

std::set<std::string> attributes_set_by(std::span<const Setting> settings) {
  std::set<std::string> names;
  for (const Setting& setting : settings) {
    const auto* const known = std::ranges::find(attributes_by_letter, setting.letter,
                                                [](auto& entry) { return entry.first; });
    names.emplace(known == attributes_by_letter.end() ? setting.name : known->second);
    if (setting.letter == 'k' && setting.value.find('o') != std::string::npos)
      names.emplace("Output_Path");
    if (setting.letter == 'k' && setting.value.find('e') != std::string::npos)
      names.emplace("Error_Path");
  }
  return names;
}

char letter_for(std::string_view attribute) {
  const auto* const known =
      std::ranges::find(attributes_by_letter, attribute, [](auto& entry) { return entry.second; });
  return known == attributes_by_letter.end() ? 'W' : known->first;
}

std::vector<Setting> settings_for(std::string& script, std::string_view name,
                                  std::string_view prefix, std::span<const Setting> given,
                                  Notes& notes) {
  std::vector<Setting> settings = settings_of(read_directives(script, name, prefix, notes));
  settings.insert(settings.end(), given.begin(), given.end());
  settings = in_force(std::move(settings));
  move_interpreter_line_first(script, name, notes);
  return settings;
}

pb::Submit describe_job(std::span<const Setting> settings, std::string_view script_name,
                        const Submitter& submitter) {
  JobBuilder builder(script_name, submitter);
  for (const Setting& setting : settings) at_place(setting.place, [&] { builder.apply(setting); });
  return builder.finish();
}

}  // namespace sublet::torque
