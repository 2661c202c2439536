// A small unbiased sample z and a large sample w with an unknown bias eta.
//   Module one, trusted:     z ~ normal(phi, sigma_z)
//   Module two, distrusted:  w ~ normal(phi + eta, sigma_w), with too tight a prior on eta
//
// Its cut and semi-modular posteriors are known in closed form.
data {
  int<lower=0> n1;
  int<lower=0> n2;
  vector[n1] z;
  vector[n2] w;
  real<lower=0> sigma_z;
  real<lower=0> sigma_w;
  real<lower=0> sigma_phi;  // prior sd
  real<lower=0> sigma_eta;  // prior sd
  real<lower=0> nu2;  // module two's rate
}
parameters {
  real phi;
  real eta;
}
model {
  phi ~ normal(0, sigma_phi);
  z ~ normal(phi, sigma_z);
  eta ~ normal(0, sigma_eta);
  target += nu2 * normal_lpdf(w | phi + eta, sigma_w);
}
generated quantities {
  vector[n1] log_lik_one;  // module one
  vector[n2] log_lik;  // module two, without nu2
  for (i in 1 : n1) {
    log_lik_one[i] = normal_lpdf(z[i] | phi, sigma_z);
  }
  for (j in 1 : n2) {
    log_lik[j] = normal_lpdf(w[j] | phi + eta, sigma_w);
  }
}
