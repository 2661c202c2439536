// A `main` for any Stan model that evaluates it on batches of rows. See docs/architecture.md.
#include <stan/model/model_header.hpp>  // First, so that a precompiled copy is used.

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <stan/callbacks/logger.hpp>
#include <stan/io/array_var_context.hpp>
#include <stan/io/chained_var_context.hpp>
#include <stan/io/json/json_data.hpp>
#include <stan/math/prim/core/init_threadpool_tbb.hpp>
#include <thread>

// NUTS calls this overload, declared ahead of it, and not the template that would wrap a gradient
// which is already known in a second round of autodiff.
struct Whitened;
namespace stan::model {
void gradient(const Whitened& model, const Eigen::VectorXd& z, double& lp,
              Eigen::VectorXd& slope, callbacks::logger&);
}
#include <stan/mcmc/hmc/nuts/adapt_diag_e_nuts.hpp>

#include "terms.hpp"
#include "wire.hpp"

using Eigen::VectorXd;
using stan::math::var;
using stan::model::model_base;
using stan::services::util::create_rng;
using Vars = Eigen::Matrix<var, -1, 1>;

model_base& new_model(stan::io::var_context& data, unsigned int seed, std::ostream* messages);

// The model on one data set, of which the `varying` variables may change from row to row.
class Program {
 public:
  Program(std::istream& json, std::vector<std::string> varying, unsigned int seed)
      : data_(json), varying_(varying), seed_(seed), model_(&new_model(data_, seed, nullptr)) {}

  const model_base& model() const { return *model_; }

  // Runs `transformed data` again, so that it can be traced.
  void rebuild() { model_.reset(&new_model(data_, seed_, nullptr)); }

  const model_base& given(const VectorXd& values) {
    if (varying_.empty() || !values.size() || (values.size() == given_.size() && values == given_))
      return *model_;
    // Whole numbers go in as integers, which Stan accepts for either type.
    std::vector<std::string> names[2];
    std::vector<std::vector<size_t>> dims[2];
    std::vector<double> reals;
    std::vector<int> ints;
    size_t start = 0;
    for (const auto& name : varying_) {
      auto shape = data_.dims_r(name);
      size_t size = std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
      if (start + size > values.size())
        throw std::invalid_argument("too few values were given for " + name);
      auto part = values.segment(start, size).array();
      bool whole = (part == part.round() && part.abs() < 2e9).all();
      names[whole].push_back(name);
      dims[whole].push_back(shape);
      if (whole)
        ints.insert(ints.end(), part.begin(), part.end());
      else
        reals.insert(reals.end(), part.begin(), part.end());
      start += size;
    }
    stan::io::array_var_context front(names[0], reals, dims[0], names[1], ints, dims[1]);
    stan::io::chained_var_context both(front, data_);
    model_.reset(&new_model(both, seed_, nullptr));
    given_ = values;
    return *model_;
  }

 private:
  stan::json::json_data data_;
  std::vector<std::string> varying_;
  unsigned int seed_;
  std::unique_ptr<model_base> model_;
  VectorXd given_;
};

std::map<long, std::unique_ptr<Program>> programs;

// Stan does not check the length of the vectors that it is handed.
void check_length(const model_base& model, size_t length) {
  if (length != model.num_params_r())
    throw std::invalid_argument("the program has " + std::to_string(model.num_params_r())
                                + " unconstrained parameters, not " + std::to_string(length));
}

// Puts weights on a rewritten program for as long as it lives; see terms.hpp.
struct Weighing {
  explicit Weighing(const Rows& weights, bool listing = false, bool tracing = false) {
    pseudopost::weights = weights.size() ? weights.data() : nullptr;
    pseudopost::listing = listing, pseudopost::tracing = tracing;
    pseudopost::log.clear();
  }
  ~Weighing() { pseudopost::weights = nullptr, pseudopost::listing = pseudopost::tracing = false; }
};

// A weighted sum of programs' log densities, and perhaps a normal or t factor. See target.py.
class Target {
 public:
  explicit Target(const Request& request)
      : free(request.indices("free")),
        constants_(request.scalar("constants")),
        factor_(request.indices("factor")),
        mean_(request["mean"].transpose()),
        precision_(request["precision"]),
        df_(request.scalar("df")),
        weight_(request.scalar("weight")) {
    slope_ = VectorXd::Zero(factor_.size());
    if (request.arrays.count("slope"))
      slope_ = request["slope"].transpose();
    const Rows& terms = request["terms"];
    for (int t = 0; t < terms.rows(); ++t)
      terms_.push_back({programs.at(terms(t, 0)).get(), terms(t, 1), bool(terms(t, 2)),
                        request.indices("term" + std::to_string(t)),
                        request["weights" + std::to_string(t)]});
  }

  void condition(const VectorXd& given) {
    for (const Term& term : terms_)
      check_length(term.program->given(given), term.coordinates.size());
  }

  double log_density(const VectorXd& x, VectorXd* gradient) const {
    if (gradient)
      gradient->setZero(x.size());
    double total = factor_.empty() ? 0 : factor(x, gradient);
    for (const Term& term : terms_) {
      VectorXd u = x(term.coordinates);
      // On plain doubles, dropping constants would drop every term.
      if (!gradient && constants_) {
        total += term.weight * term.log_prob<false>(u);
        continue;
      }
      stan::math::nested_rev_autodiff nested;
      Vars v = u;
      var lp = constants_ ? term.log_prob<false>(v) : term.log_prob<true>(v);
      total += term.weight * lp.val();
      if (gradient) {
        lp.grad();
        for (int k = 0; k < v.size(); ++k)
          (*gradient)(term.coordinates[k]) += term.weight * v(k).adj();
      }
    }
    return total;
  }

  const Indices free;

 private:
  struct Term {
    Program* program;
    double weight;
    bool jacobian;
    Indices coordinates;
    Rows weights;

    template <bool propto, typename T>
    T log_prob(Eigen::Matrix<T, -1, 1>& u) const {
      const model_base& model = program->model();
      Weighing weighing(weights);
      return jacobian ? model.log_prob<propto, true>(u, nullptr)
                      : model.log_prob<propto, false>(u, nullptr);
    }
  };

  double factor(const VectorXd& x, VectorXd* gradient) const {
    VectorXd offset = x(factor_) - mean_, pull = precision_ * offset;
    double distance = offset.dot(pull), power = df_ + factor_.size();
    bool normal = std::isinf(df_);
    if (gradient)
      (*gradient)(factor_) = slope_ - weight_ * (normal ? 1 : power / (df_ + distance)) * pull;
    return slope_.dot(offset)
           - 0.5 * weight_ * (normal ? distance : power * std::log1p(distance / df_));
  }

  bool constants_;
  std::vector<Term> terms_;
  Indices factor_;
  VectorXd mean_, slope_;
  Rows precision_;
  double df_, weight_;
};

// What NUTS sees: the target at start + scale * z, where a scale of one column is diagonal.
struct Whitened {
  const Target& target;
  VectorXd start;
  Rows scale;

  size_t num_params_r() const { return target.free.size(); }

  VectorXd point(const VectorXd& z) const {
    VectorXd x = start;
    x(target.free) += scale.cols() == 1 ? VectorXd(scale.col(0).cwiseProduct(z)) : scale * z;
    return x;
  }
};

void stan::model::gradient(const Whitened& model, const VectorXd& z, double& lp, VectorXd& slope,
                           callbacks::logger&) {
  VectorXd all;
  lp = model.target.log_density(model.point(z), &all);
  VectorXd part = all(model.target.free);
  if (model.scale.cols() == 1)
    slope = model.scale.col(0).cwiseProduct(part);
  else
    slope.noalias() = model.scale.transpose() * part;
}

// One chain: its step size, divergences, mean acceptance, leapfrog steps, full trees, then draws.
VectorXd run_chain(const Whitened& model, const Request& request, int row) {
  int warmup = request.scalar("warmup"), draws = request.scalar("draws");
  int depth = request.scalar("max_depth"), size = model.num_params_r();
  VectorXd gradient;
  if (!std::isfinite(model.target.log_density(model.start, &gradient))
      || !gradient(model.target.free).allFinite())
    throw std::domain_error("the log density or its gradient is not finite at the starting point");
  auto rng = create_rng(request["seeds"](row, 0), 1);
  stan::callbacks::logger quiet;
  stan::mcmc::adapt_diag_e_nuts<Whitened, decltype(rng)> nuts(model, rng);
  stan::mcmc::sample state(VectorXd::Zero(size), 0, 0);
  nuts.set_max_depth(depth);
  nuts.set_nominal_stepsize(request.scalar("step_size"));
  if (warmup) {
    if (request.scalar("adapt_metric"))
      nuts.set_window_params(warmup, std::min(75, warmup / 4), std::min(50, warmup / 4),
                             std::min(25, warmup / 2), quiet);
    nuts.seed(state.cont_params());
    nuts.init_stepsize(quiet);
    nuts.get_stepsize_adaptation().set_mu(std::log(10 * nuts.get_nominal_stepsize()));
    nuts.get_stepsize_adaptation().set_delta(request.scalar("accept"));
    nuts.engage_adaptation();
    for (int i = 0; i < warmup; ++i)
      state = nuts.transition(state, quiet);
    nuts.disengage_adaptation();
  }
  VectorXd out = VectorXd::Zero(5 + draws * size);
  out(0) = nuts.get_nominal_stepsize();
  for (int i = 0; i < draws; ++i) {
    state = nuts.transition(state, quiet);
    out.segment<4>(1) += Eigen::Vector4d(nuts.divergent_, state.accept_stat() / draws,
                                         nuts.n_leapfrog_, nuts.depth_ >= depth);
    out.segment(5 + i * size, size) = model.point(state.cont_params())(model.target.free);
  }
  return out;
}

// A row that Stan rejects becomes NaN; the text is the first such row's number and message.
template <typename F>
Reply each_row(const Request& request, F evaluate) {
  const Rows &points = request["points"], &given = request["given"];
  Reply reply{Rows::Constant(points.rows(), request.scalar("width"), NAN), ""};
  for (int row = 0; row < points.rows(); ++row) {
    try {
      VectorXd out = evaluate(row, points.row(row), given.row(row));
      if (out.size() != reply.values.cols())
        throw std::invalid_argument("the sizes of the parameters changed with the given data");
      reply.values.row(row) = out;
    } catch (const std::exception& error) {
      if (reply.text.empty())
        reply.text = std::to_string(row) + " " + error.what();
    }
  }
  return reply;
}

// Lines of names: unconstrained, parameters, with transformed parameters, and with everything.
Reply describe(const model_base& model) {
  std::vector<std::string> lines[4];
  model.unconstrained_param_names(lines[0], false, false);
  for (int blocks = 0; blocks < 3; ++blocks)
    model.constrained_param_names(lines[1 + blocks], blocks > 0, blocks > 1);
  Reply reply{Rows(1, 4), ""};
  for (int i = 0; i < 4; ++i)
    reply.values(0, i) = lines[i].size();
  for (int i : {0, 3})
    for (const auto& name : lines[i])
      reply.text += name + "\n";
  return reply;
}

// Runs the program for the terms that it leaves in the target's ledger.
const pseudopost::Entries& terms_at(const model_base& model, VectorXd u) {
  check_length(model, u.size());
  model.log_prob<false, false>(u, nullptr);
  return pseudopost::target;
}

// The number of terms; the site, step and index of each; then the log.
Reply trace(Program& program, const Request& request) {
  Weighing weighing(request["weights"], true, true);
  program.rebuild();
  std::vector<double> out{0};
  for (const auto& term : terms_at(program.model(), request["points"].transpose())) {
    out.insert(out.end(), {double(term.site), double(term.step), double(term.index)});
    ++out[0];
  }
  out.insert(out.end(), pseudopost::log.begin(), pseudopost::log.end());
  return {Eigen::Map<Rows>(out.data(), 1, out.size()), ""};
}

// Sums of terms: by site, or as the rows (term, sum, share) of `shares` say, or else one by one.
Reply sums(Program& program, const Request& request) {
  Weighing weighing(request["weights"], true);
  const Rows& shares = request["shares"];
  int width = request.scalar("width"), count = request.scalar("count");
  return each_row(request, [&](int, VectorXd u, VectorXd given) {
    const auto& terms = terms_at(program.given(given), u);
    VectorXd out = VectorXd::Zero(width);
    if (count < 0)
      for (const auto& term : terms)
        out(term.site) += term.value;
    else if (terms.size() != count)
      throw std::domain_error("the number of terms changes with the parameters");
    else if (!shares.rows())
      for (int k = 0; k < count; ++k)
        out(k) = terms[k].value;
    for (int k = 0; k < shares.rows(); ++k)
      out(int(shares(k, 1))) += shares(k, 2) * terms[int(shares(k, 0))].value;
    return out;
  });
}

Reply load(const Request& request) {
  std::istringstream text(request.text);
  std::string line;
  std::getline(text, line);
  std::istringstream words(line);
  std::vector<std::string> varying(std::istream_iterator<std::string>(words), {});
  auto program = std::make_unique<Program>(text, varying, request.scalar("seed"));
  programs[request.scalar("program")] = std::move(program);
  return {};
}

Reply answer(const Request& request) {
  const std::string& verb = request.verb;
  if (verb == "load")
    return load(request);
  if (verb == "drop") {
    programs.erase(request.scalar("program"));
    return {};
  }
  if (verb == "density" || verb == "gradient" || verb == "sample") {
    Target target(request);
    return each_row(request, [&](int row, VectorXd x, VectorXd given) {
      target.condition(given);
      if (verb == "sample") {
        const Rows& scales = request["scales"];
        int size = target.free.size();
        Eigen::Map<const Rows> scale(&scales(scales.rows() > 1 ? row : 0, 0), size,
                                     scales.cols() / size);
        return run_chain({target, x, scale}, request, row);
      }
      bool slope = verb == "gradient";
      VectorXd gradient, out(1 + slope * target.free.size());
      out(0) = target.log_density(x, slope ? &gradient : nullptr);
      if (slope)
        out.tail(target.free.size()) = gradient(target.free);
      return out;
    });
  }
  Program& program = *programs.at(request.scalar("program"));
  if (verb == "describe")
    return describe(program.model());
  if (verb == "trace")
    return trace(program, request);
  if (verb == "sums")
    return sums(program, request);
  if (verb == "unconstrain")
    return each_row(request, [&](int, VectorXd values, VectorXd given) {
      VectorXd u;
      const model_base& model = program.given(given);
      try {
        model.unconstrain_array(values, u, nullptr);
      } catch (const std::domain_error&) {
        // Stan fills a vector of NaN in order, so the variables before the refused one are done.
        if (!request.arrays.count("partial"))
          throw;
      }
      return u;
    });
  Indices columns = request.indices("columns");
  int blocks = request.scalar("blocks"), total = request.scalar("total");
  // Seeding costs more than most rows do, so it is done only where it can matter.
  double seed = request["seeds"](0, 0);
  auto seeded = create_rng(seed, 1);
  return each_row(request, [&](int row, VectorXd u, VectorXd given) {
    const model_base& model = program.given(given);
    check_length(model, u.size());
    if (blocks > 1 && request["seeds"](row, 0) != seed)
      seeded = create_rng(seed = request["seeds"](row, 0), 1);
    auto rng = seeded;
    VectorXd values;
    model.write_array(rng, u, values, blocks > 0, blocks > 1, nullptr);
    if (values.size() != total)
      throw std::invalid_argument("the sizes of the variables changed with the given data");
    return VectorXd(values(columns));
  });
}

int main() {
  // A closed pipe ends an idle evaluator; this ends a busy one whose owner has died.
  std::thread([owner = getppid()] {
    while (getppid() == owner)
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    _exit(0);
  }).detach();
  // Nothing that the model prints may reach the pipe.
  FILE* pipe = fdopen(dup(STDOUT_FILENO), "wb");
  dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
  std::ios::sync_with_stdio(false);
  stan::math::init_threadpool_tbb(1);
  pseudopost::evaluating = true;
  for (Request request; receive(request);) {
    try {
      send(answer(request), pipe);
    } catch (const std::exception& error) {
      send({Rows(), std::string("-1 ") + error.what()}, pipe);
    }
  }
  _exit(0);
}
