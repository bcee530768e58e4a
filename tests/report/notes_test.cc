#include "report/view/notes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/codec.h"

namespace crashbisect::report {
namespace {

TEST(Notes, EveryKindHasASentence) {
  for (size_t kind = 0; kind < stored_names(NoteKind{}).size(); ++kind)
    EXPECT_THAT(sentence_of({static_cast<NoteKind>(kind), {"first", "second", "third"}}),
                testing::Not(testing::IsEmpty()));
}

TEST(Notes, ValuesStayText) {
  EXPECT_EQ(sentence_of(make_note(NoteKind::yanked_left_out, "{1}", "{")),
            "Left out because they were yanked: {1} {.");
}

TEST(Notes, ASentenceStoredByFormat1ReadsAsItWas) {
  EXPECT_EQ(sentence_of(decode<Note>("\"The index has no dates.\"")), "The index has no dates.");
}

}  // namespace
}  // namespace crashbisect::report
