// Survey-weighted logistic regression. Adjust it with dependence=Survey(...) or ReplicateWeights.
data {
  int<lower=1> n;
  int<lower=1> k;
  matrix[n, k] X;  // with a column of ones for the intercept
  array[n] int<lower=0, upper=1> y;
  vector<lower=0>[n] weight;  // sampling weights, on any scale
  real<lower=0> prior_scale;  // of beta
  int<lower=0, upper=1> use_priors;
}
transformed data {
  vector[n] w = weight / mean(weight);  // The data then count as n people against the prior.
  matrix[n, k] signed_X = diag_pre_multiply(2 * to_vector(y) - 1, X);
}
parameters {
  vector[k] beta;
}
model {
  target += dot_product(w, log_inv_logit(signed_X * beta));
  if (use_priors) {
    beta ~ normal(0, prior_scale);
  }
}
generated quantities {
  vector[n] log_lik = w .* log_inv_logit(signed_X * beta);  // weighted, as fitted
}
