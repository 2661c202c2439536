// The model of ising.stan, with the same data, fitted by its exact likelihood:
//   P(x) is proportional to exp(alpha' x + beta * (the number of pairs that are both 1))
functions {
  // A pattern's sufficient statistics: its items, then its count of pairs.
  row_vector statistics(array[] int pattern) {
    return append_col(to_row_vector(pattern), choose(sum(pattern), 2));
  }

  // The statistics of all 2^p patterns.
  matrix all_states(int p) {
    if (p > 20) {
      reject("The exact likelihood sums over 2^p states and is limited to 20 items, but p = ", p,
             ". Fit the pseudo-likelihood program `ising` and adjust it.");
    }
    matrix[to_int(2 ^ p), p + 1] states;
    for (state in 1 : rows(states)) {
      array[p] int pattern;
      int digits = state - 1;
      for (j in 1 : p) {
        pattern[j] = digits % 2;
        digits = digits %/% 2;
      }
      states[state] = statistics(pattern);
    }
    return states;
  }
}
data {
  int<lower=1> n;  // people
  int<lower=2> p;  // items
  array[n, p] int<lower=0, upper=1> x;
  real<lower=0> magnitude_adj;  // 1 for the plain likelihood
  int<lower=0, upper=1> use_priors;
}
transformed data {
  // The size is capped so that too many items get the message above, not an allocation failure.
  matrix[to_int(2 ^ min(p, 20)), p + 1] states = all_states(p);
  matrix[n, p + 1] observed;
  for (i in 1 : n) {
    observed[i] = statistics(x[i]);
  }
  row_vector[p + 1] total = rep_row_vector(1, n) * observed;
}
parameters {
  vector[p] alpha;  // thresholds
  real beta;  // coupling
}
model {
  vector[p + 1] theta = append_row(alpha, beta);
  target += magnitude_adj * (total * theta - n * log_sum_exp(states * theta));
  if (use_priors) {
    alpha ~ std_normal();
    beta ~ std_normal();
  }
}
generated quantities {
  vector[n] log_lik = observed * append_row(alpha, beta)
                      - log_sum_exp(states * append_row(alpha, beta));
}
