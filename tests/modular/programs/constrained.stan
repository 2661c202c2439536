// A joint program whose bounds tie the parameters together in both directions.
data {
  real width;
}
parameters {
  real<lower=0> first;
  real phi;
  real<lower=phi, upper=phi + width> eta;
  simplex[3] p;
  array[2] ordered[2] cuts;
  real<lower=0, upper=1> share;
  simplex[3] q;
  real<lower=first> last;
}
model {
  first ~ exponential(1);
  phi ~ normal(0, 100);
  (eta - phi) / width ~ beta(2, 5);
  q ~ dirichlet(1 + 10 * p);
  for (k in 1 : 2) {
    cuts[k] ~ std_normal();
  }
  last - first ~ exponential(1);
}
