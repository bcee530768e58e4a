#include <gtest/gtest.h>

#include "base/error.h"
#include "model/codec.h"
#include "model/launch.h"
#include "model/stack.h"
#include "model/summary.h"

namespace crashbisect::inline model {
namespace {

TEST(Axis, ItsNameTellsItsKind) {
  EXPECT_EQ(AxisId("env.A.B").kind(), AxisKind::env);
  EXPECT_EQ(AxisId("env.A.B").subject(), "A.B");
  EXPECT_EQ(AxisId("zope.interface").subject(), "zope.interface");
  EXPECT_TRUE(AxisId("commit.jax").shapes_environment());
  EXPECT_FALSE(AxisId("user").shapes_environment());
}

TEST(Placeholders, ExpandOnceAndLeaveOtherBracesAlone) {
  const std::map<std::string, std::string> values{{"a", "{b}"}, {"b", "2"}};
  EXPECT_EQ(expand_placeholders(R"({a} {{a}} {c} {"k": {b}} {)", values), R"({b} {a} {c} {"k": 2} {)");
  EXPECT_EQ(placeholders_in("{a}{{b}}{1}{c}"), (std::vector<std::string>{"a", "c"}));
}

TEST(Lock, DifferencesNameWhatCameWentAndMoved) {
  const Lock before{"3.9.1", {{.name = "gone", .version = "1"}, {.name = "same", .version = "1.0"}}};
  const Lock after{"3.9.2", {{.name = "new", .version = "2"}, {.name = "same", .version = "1.0.0"}}};
  std::string text;
  for (const Move& move : lock_difference(before, after))
    text += move.package + ":" + move.from + ">" + move.to + " ";
  EXPECT_EQ(text, "python:3.9.1>3.9.2 gone:1>absent new:absent>2 ");
}

TEST(Codec, ValuesComeBackAsTheyWent) {
  const Summary summary{
      .cells = {{.point = {{"a", "1"}}, .conditions = {false, 3}, .outcomes = {{Outcome::oom, 2}}}},
      .answer = Answer{.status = Status::no_boundary, .last_good = Point{}}};
  const auto back = decode<Summary>(encode(summary));
  EXPECT_EQ(back.cells.at(0).conditions, (Conditions{false, 3}));
  EXPECT_EQ(back.cells.at(0).outcomes.at(Outcome::oom), 2);
  EXPECT_EQ(back.answer->status, Status::no_boundary);
  EXPECT_EQ(back.answer->last_good, Point{});
  EXPECT_EQ(back.answer->first_bad, std::nullopt);
}

TEST(Codec, MissingFieldsKeepTheirDefaultsAndDamageIsAnError) {
  EXPECT_EQ(decode<Plan>(R"({"id": "x", "later": 1})").settings.confidence, 0.99);
  EXPECT_THROW(decode<Plan>(R"({"id": 1})"), Error);
  EXPECT_THROW(decode<Plan>("{"), Error);
  EXPECT_THROW(decode<Event>(R"({"kind": "new"})"), Error);
}

TEST(FunctionNames, LoseTheirTypesAndParameters) {
  EXPECT_EQ(
      brief_function_name(
          "std::pair<int, char>* ns::(anonymous namespace)::Tree<a<b>, void (int)>::erase(Node<a>*) const"),
      "ns::Tree<...>::erase");
  EXPECT_EQ(brief_function_name("ns::Task::operator()() const"), "ns::Task::operator()");
  EXPECT_EQ(brief_function_name("bool ns::operator<(ns::A const&, ns::A const&)"), "ns::operator<");
  EXPECT_EQ(brief_function_name("operator new(unsigned long)"), "operator new");
  EXPECT_EQ(brief_function_name("save(int) [clone .cold]"), "save [clone .cold]");
  EXPECT_EQ(brief_function_name("<Series as Drop>::drop"), "<Series as Drop>::drop");
}

}  // namespace
}  // namespace crashbisect::inline model
