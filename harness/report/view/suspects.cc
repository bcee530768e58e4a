#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "report/view/escape.h"
#include "report/view/sections.h"
#include "report/view/view.h"

namespace crashbisect::report {
namespace {

constexpr size_t most_suspects_shown = 5;
constexpr size_t widest_suspect_line = 200;

std::string short_commit_id(const SuspectCommit& commit) { return commit.id.substr(0, 9); }

std::string suspects_sentence(const View& view) { return join(render_prose("suspects.txt", view), " "); }

Paragraph edge_paragraph(View view, const CommitRange& range, const std::vector<SuspectCommit>& commits) {
  view.set("from", range.from)
      .set("to", range.to)
      .set("commits", count_of(range.commits, "commit"))
      .set("failure", cut_to(range.failure, 500))
      .flag("unmatched", range.failure.empty() && commits.empty())
      .set("first", commits.empty() ? "" : short_commit_id(commits.front()));
  std::vector<std::string> lines;
  for (size_t nth = 0; nth < std::min(commits.size(), most_suspects_shown); ++nth) {
    const SuspectCommit& commit = commits[nth];
    lines.push_back(fmt::format("{}. {} {}\n   {}", nth + 1, short_commit_id(commit),
                                cut_to(on_one_line(commit.subject), widest_suspect_line / 2),
                                cut_to(on_one_line(commit.why), widest_suspect_line)));
  }
  return {suspects_sentence(view), join(lines, "\n")};
}

nlohmann::ordered_json suspect_list_json(const std::vector<SuspectCommit>& commits) {
  auto list = nlohmann::ordered_json::array();
  for (const SuspectCommit& commit : commits) {
    list.push_back({{"id", commit.id},
                    {"subject", commit.subject},
                    {"score", std::round(commit.score * 1e4) / 1e4},
                    {"why", commit.why}});
  }
  return list;
}

nlohmann::ordered_json commit_range_json(const std::optional<CommitRange>& range) {
  if (!range) return nullptr;
  return {{"from", range->from}, {"to", range->to}, {"commits", range->commits}, {"failure", range->failure}};
}

}  // namespace

Section suspects_section(const RunRecord& record) {
  const std::optional<Suspects>& suspects = record.summary.findings.suspects;
  if (!suspects) return {};
  Section section{.title = "Suspect commits"};
  View view;
  view.set("package", suspects->package);
  if (suspects->introduced_range)
    section.paragraphs.push_back(edge_paragraph(view, *suspects->introduced_range, suspects->introduced));
  if (suspects->fixed_range)
    section.paragraphs.push_back(
        edge_paragraph(view.flag("fixed", true), *suspects->fixed_range, suspects->fixed));
  if (section.paragraphs.empty()) {
    const bool has_url = !suspects->repository.empty();
    const std::string value = suspects->package + "=" + (has_url ? suspects->repository : "PATH");
    view.flag("unread", true).flag("has_url", has_url);
    section.paragraphs.push_back({suspects_sentence(view), "--repo " + shell_quote(value)});
  }
  return section;
}

void add_suspects_json(nlohmann::ordered_json& result, const RunRecord& record) {
  const std::optional<Suspects>& suspects = record.summary.findings.suspects;
  if (!suspects) return;
  result["suspects"] = {{"introduced", suspect_list_json(suspects->introduced)},
                        {"fixed", suspect_list_json(suspects->fixed)},
                        {"package", suspects->package},
                        {"repository", suspects->repository},
                        {"introduced_range", commit_range_json(suspects->introduced_range)},
                        {"fixed_range", commit_range_json(suspects->fixed_range)}};
}

}  // namespace crashbisect::report
