// A program on its data, and a weighted sum of such programs; target.py holds the other end.
#pragma once

#include <memory>
#include <stan/io/array_var_context.hpp>
#include <stan/io/chained_var_context.hpp>
#include <stan/io/json/json_data.hpp>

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
    if (request.arrays.count("log_scales"))
      log_scales_ = request["log_scales"].sparseView();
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
    VectorXd scales = VectorXd::Ones(factor_.size());
    if (log_scales_.size())
      scales = (log_scales_ * x).array().exp();
    VectorXd scaled = scales.cwiseProduct(x(factor_));
    VectorXd offset = scaled - mean_, pull = precision_ * offset;
    double distance = offset.dot(pull), power = df_ + factor_.size();
    bool normal = std::isinf(df_);
    if (gradient) {
      VectorXd slope = slope_ - weight_ * (normal ? 1 : power / (df_ + distance)) * pull;
      (*gradient)(factor_) = slope.cwiseProduct(scales);
      if (log_scales_.size())
        *gradient += log_scales_.transpose() * slope.cwiseProduct(scaled);
    }
    return slope_.dot(offset)
           - 0.5 * weight_ * (normal ? distance : power * std::log1p(distance / df_));
  }

  bool constants_;
  std::vector<Term> terms_;
  Indices factor_;
  VectorXd mean_, slope_;
  Rows precision_;
  Eigen::SparseMatrix<double> log_scales_;
  double df_, weight_;
};
