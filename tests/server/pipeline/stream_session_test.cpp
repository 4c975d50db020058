#include "server/pipeline/stream_session.h"

#include <gmock/gmock.h>

#include <map>

namespace boxcar {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Key;

/// Frames are numbers from 1. Each is its own answer, or if it is dropped, its negative.
class StreamSessionTest : public testing::Test {
 protected:
  void add(int frame, bool latest_only = false, bool may_hold = true) {
    const auto start = [this, frame](const std::optional<Error>& dropped, const auto& deliver) {
      if (dropped) return deliver(-frame);
      running[frame] = deliver;
    };
    session.add(start, latest_only, may_hold);
  }

  void finish(int frame) { running.extract(frame).mapped()(frame); }

  std::vector<int> answers() {
    std::vector<int> all;
    for (; session.next_answer() != nullptr; session.pop()) all.push_back(*session.next_answer());
    return all;
  }

  StreamSession<int> session{2};
  std::map<int, StreamSession<int>::Deliver> running;
};

TEST_F(StreamSessionTest, AnswersLeaveInOrderAndKeepTheirPlacesUntilThen) {
  add(1);
  add(2);
  finish(2);
  EXPECT_THAT(answers(), IsEmpty());
  finish(1);
  EXPECT_FALSE(session.has_room());
  EXPECT_THAT(answers(), ElementsAre(1, 2));
  EXPECT_TRUE(session.has_room());
}

TEST_F(StreamSessionTest, ALiveStreamWorksOnItsNewestFrameAlone) {
  for (const int frame : {1, 2, 3, 4}) add(frame, true);
  EXPECT_TRUE(session.has_room());
  EXPECT_THAT(running, ElementsAre(Key(1)));
  finish(1);
  EXPECT_THAT(running, ElementsAre(Key(4)));
  finish(4);
  EXPECT_THAT(answers(), ElementsAre(1, -2, -3, 4));
}

TEST_F(StreamSessionTest, ALiveFrameWaitsWhileAWindowOfAnswersIsUntaken) {
  for (const int frame : {1, 2}) {
    add(frame, true);
    finish(frame);
  }
  add(3, true);
  EXPECT_THAT(running, IsEmpty());
  session.pop();
  EXPECT_THAT(running, ElementsAre(Key(3)));
}

TEST_F(StreamSessionTest, AFrameThatMayNotBeHeldStartsAtOnce) {
  add(1, true);
  add(2, true, false);
  EXPECT_THAT(running, ElementsAre(Key(1), Key(2)));
}

}  // namespace
}  // namespace boxcar
