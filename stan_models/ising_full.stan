// The model of ising.stan, with the same data, fitted by its exact likelihood:
//   P(x) is proportional to exp(alpha' x + beta * (the number of pairs that are both 1))
//
// A 9 in x is a missing answer, and is summed over. That is valid if answers are missing at random:
// whether a person skips an item may depend on the answers that they gave, but not on the others.
functions {
  // The positions at which `flags` equals `value`.
  array[] int which(array[] int flags, int value) {
    array[size(flags)] int found;
    int count = 0;
    for (k in 1 : size(flags)) {
      if (flags[k] == value) {
        count += 1;
        found[count] = k;
      }
    }
    return head(found, count);
  }

  // Whether each person left some item out.
  array[] int has_gaps(array[,] int x) {
    array[size(x)] int gaps;
    for (i in 1 : size(x)) {
      gaps[i] = max(x[i]) == 9;
    }
    return gaps;
  }

  // Entry s + 1: the log of the sum of exp(alpha' x) over the patterns x that have s ones.
  vector by_total(vector alpha) {
    vector[rows(alpha) + 1] sums;
    sums[1] = 0;
    for (j in 1 : rows(alpha)) {
      vector[j] with_item = sums[ : j] + alpha[j];
      sums[j + 1] = with_item[j];
      if (j > 1) {
        sums[2 : j] = log_sum_exp(sums[2 : j], with_item[ : j - 1]);
      }
    }
    return sums;
  }

  // The log of the total weight of all patterns of some items, when `total` other items are 1.
  real log_normaliser(vector alpha, real beta, int total) {
    vector[rows(alpha) + 1] s = linspaced_vector(rows(alpha) + 1, 0, rows(alpha));
    return log_sum_exp(by_total(alpha) + beta * (s .* (s - 1) / 2 + total * s));
  }

  // What summing over a person's missing answers adds to their log-likelihood.
  real over_skipped(array[] int x, vector alpha, real beta) {
    return log_normaliser(alpha[which(x, 9)], beta, size(which(x, 1)));
  }
}
data {
  int<lower=1> n;  // people
  int<lower=2> p;  // items
  array[n, p] int<lower=0, upper=9> x;  // 0 or 1, or 9 for a missing answer
  real<lower=0> magnitude_adj;  // 1 for the plain likelihood
  int<lower=0, upper=1> use_priors;
}
transformed data {
  // Each person's sufficient statistics, with 0 for a missing answer: items, then pairs of ones.
  matrix[n, p + 1] observed;
  for (i in 1 : n) {
    if (size(which(x[i], 0)) + size(which(x[i], 1)) + size(which(x[i], 9)) < p) {
      reject("x must be 0, 1, or 9 for a missing answer, but row ", i, " is ", x[i]);
    }
    for (j in 1 : p) {
      observed[i, j] = x[i, j] == 1;
    }
    observed[i, p + 1] = choose(size(which(x[i], 1)), 2);
  }
  row_vector[p + 1] total = rep_row_vector(1, n) * observed;
  array[sum(has_gaps(x))] int incomplete = which(has_gaps(x), 1);
}
parameters {
  vector[p] alpha;  // thresholds
  real beta;  // coupling
}
model {
  target += magnitude_adj * (total * append_row(alpha, beta) - n * log_normaliser(alpha, beta, 0));
  for (i in incomplete) {
    target += magnitude_adj * over_skipped(x[i], alpha, beta);
  }
  if (use_priors) {
    alpha ~ std_normal();
    beta ~ std_normal();
  }
}
generated quantities {
  vector[n] log_lik = observed * append_row(alpha, beta) - log_normaliser(alpha, beta, 0);
  for (i in incomplete) {
    log_lik[i] += over_skipped(x[i], alpha, beta);
  }
}
