// HPV prevalence and cervical cancer incidence in n populations (Plummer 2015).
//   Module one, trusted:     nhpv ~ binomial(Npart, phi)
//   Module two, distrusted:  ncases ~ poisson(exp(eta[1] + eta[2] * phi) * Npop / 1000)
//
// This is the ordinary joint program, with one addition: the rate `nu2` multiplies module two.
data {
  int<lower=1> n;
  array[n] int<lower=0> nhpv;  // women infected
  array[n] int<lower=0> Npart;  // women tested
  array[n] int<lower=0> ncases;  // cancer cases
  vector<lower=0>[n] Npop;  // woman-years of follow-up
  real<lower=0> nu2;  // 1 for the Poisson likelihood itself
}
transformed data {
  vector[n] log_exposure = log(Npop / 1000);
}
parameters {
  vector<lower=0, upper=1>[n] phi;  // prevalence, with a uniform prior
  vector[2] eta;
}
model {
  nhpv ~ binomial(Npart, phi);
  eta ~ normal(0, sqrt(1000));
  target += nu2 * poisson_log_lupmf(ncases | log_exposure + eta[1] + eta[2] * phi);
}
generated quantities {
  vector[n] log_lik_one;  // module one
  vector[n] log_lik;  // module two, without nu2
  for (i in 1 : n) {
    log_lik_one[i] = binomial_lpmf(nhpv[i] | Npart[i], phi[i]);
    log_lik[i] = poisson_log_lpmf(ncases[i] | log_exposure[i] + eta[1] + eta[2] * phi[i]);
  }
}
