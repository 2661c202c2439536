// Module two of the HPV model alone, as a loss: `phi` is data, and the cut supplies each draw.
//
// The loss is the negative quasi-likelihood of counts whose variance is
//   mu + overdispersion * mu^2,
// known up to a factor, for which the rate `nu2` stands. With overdispersion = 0 it is the
// quasi-Poisson loss.
functions {
  vector quasi_log_lik(vector y, vector log_mu, real overdispersion) {
    if (overdispersion == 0) {
      return y .* log_mu - exp(log_mu);
    }
    return y .* log_mu - (y + inv(overdispersion)) .* log1p_exp(log(overdispersion) + log_mu);
  }
}
data {
  int<lower=1> n;
  vector<lower=0>[n] ncases;  // cancer cases
  vector<lower=0>[n] Npop;  // woman-years of follow-up
  vector<lower=0, upper=1>[n] phi;  // prevalence
  real<lower=0> overdispersion;
  real<lower=0> nu2;
}
transformed data {
  vector[n] log_exposure = log(Npop / 1000);
}
parameters {
  vector[2] eta;
}
model {
  eta ~ normal(0, sqrt(1000));
  target += nu2 * sum(quasi_log_lik(ncases, log_exposure + eta[1] + eta[2] * phi, overdispersion));
}
generated quantities {
  vector[n] log_lik = quasi_log_lik(ncases, log_exposure + eta[1] + eta[2] * phi, overdispersion);
}
