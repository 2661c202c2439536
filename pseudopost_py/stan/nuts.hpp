// One chain of Stan's own NUTS on a `Target`.
#pragma once

#include <stan/callbacks/logger.hpp>

#include "target.hpp"

// NUTS calls this overload, declared ahead of it, and not the template that would wrap a gradient
// which is already known in a second round of autodiff.
struct Whitened;
namespace stan::model {
void gradient(const Whitened& model, const Eigen::VectorXd& z, double& lp,
              Eigen::VectorXd& slope, callbacks::logger&);
}
#include <stan/mcmc/hmc/nuts/adapt_diag_e_nuts.hpp>

// The target with w = (a - m) / scale in place of some effects a; see numerics/centring.py.
struct NonCentring {
  Indices effects, hyper;
  Rows locations, powers;

  explicit NonCentring(const Request& request) {
    if (!request.arrays.count("effects"))
      return;
    effects = request.indices("effects"), hyper = request.indices("hyperparameters");
    locations = request["locations"], powers = request["powers"];
  }

  double log_density(const Target& target, VectorXd x, VectorXd& slope) const {
    if (effects.empty())
      return target.log_density(x, &slope);
    Eigen::ArrayXd logs = powers * x(hyper), scales = logs.exp();
    Eigen::ArrayXd offsets = scales * x(effects).array();
    x(effects) = offsets.matrix() + VectorXd(locations * x(hyper));
    double lp = target.log_density(x, &slope) + logs.sum();
    Eigen::ArrayXd own = slope(effects);
    slope(hyper) += locations.transpose() * own.matrix()
                    + powers.transpose() * (own * offsets + 1).matrix();
    slope(effects) = own * scales;
    return lp;
  }
};

// What NUTS sees: the target at start + scale * z, where a scale of one column is diagonal.
struct Whitened {
  const Target& target;
  VectorXd start;
  Rows scale;
  NonCentring funnels;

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
  lp = model.funnels.log_density(model.target, model.point(z), all);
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
  if (!std::isfinite(model.funnels.log_density(model.target, model.start, gradient))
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
