// In what order queued jobs run, and who gives way when there is no room.
//
// Each model has a queue of its own, by priority and then by arrival. These are merged so that the
// model which has had least of the cores goes next.

#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/batching/planner.h"

namespace boxcar {
namespace {

/// So that the jobs of models that have never run take turns too.
constexpr Seconds kLeastWork{1e-6};

}  // namespace

/// A model that has been idle gets no credit for that, or it could then shut the others out.
Seconds Planner::used_by(const std::string& model) const {
  std::optional<Seconds> least;
  const auto count = [&](const JobSpec& busy) {
    least = std::min(least.value_or(Seconds::max()), used_.at(busy.sharer()));
  };
  for (const Entry& entry : queue_) count(entry.spec());
  for (const Running& batch : workers_) {
    if (!batch.jobs.empty()) count(batch.jobs.front()->spec);
  }
  const auto own = used_.find(model);
  return std::max(own == used_.end() ? Seconds(0) : own->second, least.value_or(Seconds(0)));
}

void Planner::put_in_order() {
  queue_.sort([](const Entry& one, const Entry& other) {
    return std::tie(one.spec().priority, one.arrival) <
           std::tie(other.spec().priority, other.arrival);
  });
  std::map<std::string_view, Seconds> next;
  for (Entry& entry : queue_) {
    const std::string& model = entry.spec().sharer();
    Seconds& used = next.try_emplace(model, used_.at(model)).first->second;
    entry.turn = used;
    used += std::max(entry.work, kLeastWork);
  }
  queue_.sort([](const Entry& one, const Entry& other) {
    return std::tie(one.turn, one.arrival) < std::tie(other.turn, other.arrival);
  });
}

/// The queued jobs that would run before one that arrived now.
std::vector<const Planner::Entry*> Planner::ahead_of(const JobSpec& spec) const {
  std::vector<const Entry*> ahead;
  Seconds turn = used_by(spec.sharer());
  for (const Entry& entry : queue_) {
    if (entry.spec().sharer() != spec.sharer() || entry.spec().priority > spec.priority) continue;
    ahead.push_back(&entry);
    turn += entry.work;
  }
  for (const Entry& entry : queue_) {
    if (entry.spec().sharer() != spec.sharer() && entry.turn <= turn) ahead.push_back(&entry);
  }
  return ahead;
}

void Planner::refuse_for_memory() const {
  fail(Code::kResourceExhausted, "other requests hold too much of the memory budget of ",
       format_bytes(memory_.budget()), "; retry later, or raise --max-memory");
}

/// The jobs that must leave for this one to fit. Fails if too few of them have to give way to it.
Planner::Members Planner::make_room(const JobSpec& spec) {
  if (spec.is_sequel || (spec.is_chore && memory_.has_room(spec))) return {};
  if (spec.is_chore) fail(Code::kResourceExhausted, "requests hold too much of the memory budget");
  Members leaving;
  std::set<const Entry*> gone;
  const auto remove = [&](Queue::iterator entry) {
    leaving.push_back(entry);
    gone.insert(&*entry);
  };

  const auto is_own = [&](const Entry& entry) { return entry.spec().sharer() == spec.sharer(); };
  if (const auto most = spec.batching.max_queue;
      most && std::count_if(queue_.begin(), queue_.end(), is_own) >= *most) {
    const auto last = std::find_if(queue_.rbegin(), queue_.rend(), is_own);
    if (last->spec().priority <= spec.priority || !last->may_be_displaced()) {
      fail(Code::kResourceExhausted, "the model's queue is full, with ", *most,
           " waiting; retry later, or raise its max_queue");
    }
    remove(std::prev(last.base()));
  }
  if (queue_.size() - gone.size() >= static_cast<size_t>(options_.max_queue)) {
    const auto entry = displaced_by(spec, gone, false);
    if (entry == queue_.end()) {
      fail(Code::kResourceExhausted, "the queue is full, with ", queue_.size(),
           " waiting; retry later, or raise --max-queue");
    }
    remove(entry);
  }
  return make_memory_room(spec, std::move(leaving));
}

/// Those that are `leaving` anyway, and any more that must for this job's memory. Fails likewise.
Planner::Members Planner::make_memory_room(const JobSpec& spec, Members leaving) {
  if (spec.is_sequel || memory_.has_room(spec)) return leaving;
  MemoryLedger memory = memory_;
  std::set<const Entry*> gone;
  const auto remove = [&](Queue::iterator entry) {
    gone.insert(&*entry);
    memory.remove(entry->spec());
  };
  for (const auto& entry : leaving) remove(entry);
  while (!memory.has_room(spec)) {
    const auto entry = displaced_by(spec, gone, true);
    if (entry == queue_.end()) refuse_for_memory();
    leaving.push_back(entry);
    remove(entry);
  }
  return leaving;
}

/// The last job of the model with most places or memory, if that is more than this job's model
/// would then have. Otherwise the last of its own model, if that is less urgent. Otherwise none.
Planner::Queue::iterator Planner::displaced_by(const JobSpec& spec,
                                               const std::set<const Entry*>& gone,
                                               bool for_memory) {
  struct Holding {
    size_t amount = 0;
    std::optional<Queue::iterator> last;
  };
  const auto amount_of = [&](const JobSpec& job) { return for_memory ? job.bytes : 1; };
  std::map<std::string_view, Holding> holdings;
  for (auto entry = queue_.begin(); entry != queue_.end(); ++entry) {
    if (gone.contains(&*entry)) continue;
    Holding& holding = holdings[entry->spec().sharer()];
    holding.amount += amount_of(entry->spec());
    if (entry->may_be_displaced()) holding.last = entry;
  }

  const Holding own = holdings[spec.sharer()];
  Holding largest{own.amount + amount_of(spec)};
  for (const auto& [model, holding] : holdings) {
    if (holding.last && holding.amount > largest.amount) largest = holding;
  }
  if (largest.last) return *largest.last;
  return own.last && (*own.last)->spec().priority > spec.priority ? *own.last : queue_.end();
}

}  // namespace boxcar
