// A `main` for any Stan model that evaluates it on batches of rows. See docs/architecture.md.
#include <stan/model/model_header.hpp>  // First, so that a precompiled copy is used.

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <stan/math/prim/core/init_threadpool_tbb.hpp>
#include <thread>

#include "nuts.hpp"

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
        return run_chain({target, x, scale, NonCentring(request)}, request, row);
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
