// The external functions of a rewritten program; language/rewrite.py writes the calls.
//
// An increment of the target runs in one of three ways, as the weight of its switch says: as
// written and times that weight; not at all, at 0; or, at NaN, split into terms. Terms go to a
// ledger: number 0 is the target's, and the others belong to variables that accumulate terms.
#include <stan/model/model_header.hpp>

namespace pseudopost {
using stan::math::var;

// Term `index` of those that followed position `step` of the log. `node` is null for a constant.
struct Entry {
  double value;
  stan::math::vari* node;
  int site, step, index;
};
using Entries = std::vector<Entry>;

// The weights of the switches, the sites, and the widths. Null stands for the program as written.
inline const double* weights = nullptr;
// While `listing`, the evaluator reads the terms itself, and they are not added up.
inline bool evaluating = false, listing = false, tracing = false;
inline std::vector<double> log;

#ifdef STAN_THREADS
#define PSEUDOPOST_PER_CHAIN inline thread_local
#else
#define PSEUDOPOST_PER_CHAIN inline
#endif
PSEUDOPOST_PER_CHAIN Entries target;
// By variable, then by element; a scalar uses element 0.
PSEUDOPOST_PER_CHAIN std::vector<std::vector<Entries>> ledgers;

[[gnu::noinline]] inline Entries& new_ledger(size_t variable, size_t element) {
  ledgers.resize(std::max(ledgers.size(), variable + 1));
  ledgers[variable].resize(std::max(ledgers[variable].size(), element + 1));
  return ledgers[variable][element];
}

inline Entries& ledger(size_t variable, size_t element) {
  if (!variable)
    return target;
  bool exists = variable < ledgers.size() && element < ledgers[variable].size();
  return exists ? ledgers[variable][element] : new_ledger(variable, element);
}

inline void set(Entry& entry, double value) { entry.value = value; }
inline void set(Entry& entry, const var& value) {
  entry.value = value.val();
  entry.node = value.vi_;
}

template <typename F>
inline void multiply(Entry& entry, const F& factor) {
  if constexpr (std::is_arithmetic_v<F>)
    if (factor == 1)
      return;
  if (entry.node)
    set(entry, var(entry.node) * factor);
  else
    set(entry, entry.value * factor);
}

// Visits the scalars of any container, with the last index running fastest.
template <typename T, typename F>
inline void each(const T& x, F&& visit) {
  if constexpr (stan::is_stan_scalar<T>::value) {
    visit(x);
  } else if constexpr (stan::is_std_vector<T>::value) {
    for (const auto& element : x)
      each(element, visit);
  } else {
    const auto& values = stan::math::to_ref(x);
    for (Eigen::Index i = 0; i < values.rows(); ++i)
      for (Eigen::Index j = 0; j < values.cols(); ++j)
        visit(values.coeff(i, j));
  }
}
}  // namespace pseudopost

// Under CmdStan's own `main`, the weights come with the data.
inline int pseudopost_sampling(std::ostream*) { return !pseudopost::evaluating; }
inline void pseudopost_adopt(const std::vector<double>& given, std::ostream*) {
  static const std::vector<double> kept = given;
  if (!pseudopost::evaluating)
    pseudopost::weights = kept.data();
}

inline int pseudopost_splits(int number, std::ostream*) {
  return pseudopost::weights && std::isnan(pseudopost::weights[number]);
}
inline int pseudopost_whole(int number, std::ostream*) {
  return !pseudopost::weights || pseudopost::weights[number] > 0;
}
inline int pseudopost_unweighted(int number, std::ostream*) {
  return !pseudopost::weights || pseudopost::weights[number] == 1;
}
inline int pseudopost_skips(int number, std::ostream*) {
  return pseudopost::weights && pseudopost::weights[number] == 0;
}

inline int pseudopost_asks(int number, std::ostream*) {
  return pseudopost::weights && pseudopost::weights[number] > 0;
}

// The sum of log(upper - lower) over `count` scalars, leaving out the infinite widths.
template <typename L, typename U>
inline stan::return_type_t<L, U> pseudopost_widths(int count, const L& lower, const U& upper,
                                                   std::ostream*) {
  std::vector<stan::return_type_t<L, U>> ends[2];
  pseudopost::each(lower, [&](const auto& end) { ends[0].push_back(end); });
  pseudopost::each(upper, [&](const auto& end) { ends[1].push_back(end); });
  size_t distinct = count ? std::max(ends[0].size(), ends[1].size()) : 0;
  stan::return_type_t<L, U> total = 0;
  for (size_t i = 0; i < distinct; ++i) {
    auto width = ends[1][i % ends[1].size()] - ends[0][i % ends[0].size()];
    if (std::isfinite(stan::math::value_of(width)))
      total += stan::math::log(width) * (double(count) / distinct);
  }
  return total;
}

template <typename T>
inline stan::return_type_t<T> pseudopost_weigh(int number, const T& x, std::ostream*) {
  stan::return_type_t<T> total = stan::math::sum(x);
  return pseudopost_unweighted(number, nullptr) ? total : pseudopost::weights[number] * total;
}

// Element -1 gives each scalar of `x` to the element of its own number.
template <typename F, typename T>
[[gnu::noinline]] void pseudopost_add(int variable, int element, int site, int index,
                                      const F& factor, const T& x, std::ostream*) {
  pseudopost::each(x, [&](const auto& value) {
    auto& entry = pseudopost::ledger(variable, element < 0 ? index + 1 : element).emplace_back();
    entry.site = site, entry.step = pseudopost::log.size(), entry.index = index++;
    pseudopost::set(entry, value);
    pseudopost::multiply(entry, factor);
  });
}

// Element -1 stands for all of them.
[[gnu::noinline]] inline void pseudopost_clear(int variable, int element, std::ostream*) {
  pseudopost::ledger(variable, std::max(element, 0)).clear();
  if (variable && element < 0)
    for (auto& entries : pseudopost::ledgers[variable])
      entries.clear();
}

template <typename F>
[[gnu::noinline]] void pseudopost_copy(int variable, int element, int from, int at,
                                       const F& factor, std::ostream*) {
  pseudopost::ledger(from, at);  // Both must exist before either is referred to.
  auto &into = pseudopost::ledger(variable, element), &source = pseudopost::ledger(from, at);
  size_t start = into.size();
  into.insert(into.end(), source.begin(), source.end());
  for (size_t i = start; i < into.size(); ++i)
    pseudopost::multiply(into[i], factor);
}

// The weighted sum of the target's ledger, with the type of the second argument.
template <typename T>
[[gnu::noinline]] T pseudopost_total(int switches, const T&, std::ostream*) {
  std::vector<T> terms;
  for (const auto& entry : pseudopost::target)
    if (double weight = pseudopost::weights[switches + entry.site]) {
      if constexpr (stan::is_var<T>::value)
        terms.push_back(entry.node ? weight * T(entry.node) : T(weight * entry.value));
      else
        terms.push_back(weight * entry.value);
    }
  return stan::math::sum(terms);
}
inline int pseudopost_pending(std::ostream*) {
  return !pseudopost::listing && !pseudopost::target.empty();
}

// Tracing happens once, so it is compiled for size and kept out of the way.
inline int pseudopost_tracing(std::ostream*) { return __builtin_expect(pseudopost::tracing, 0); }

[[gnu::noinline, gnu::cold]] inline void pseudopost_mark(int count, long a, long b, long c, long d,
                                                         std::ostream*) {
  const long integers[] = {a, b, c, d};
  pseudopost::log.insert(pseudopost::log.end(), integers, integers + count);
}

template <typename T>
[[gnu::noinline, gnu::cold]] void pseudopost_log(const T& x, std::ostream*) {
  pseudopost::each(x, [](const auto& v) { pseudopost::log.push_back(stan::math::value_of(v)); });
}

// Logs `rank` dimensions. Stan leaves out those within an empty array, which count as 0.
template <typename T>
[[gnu::noinline, gnu::cold]] void pseudopost_shape(int rank, const T& x, std::ostream*) {
  auto dims = stan::math::dims(x);
  dims.resize(rank);
  pseudopost_log(dims, nullptr);
}
