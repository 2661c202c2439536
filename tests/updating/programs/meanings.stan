// A slope on something that depends on the rest of the batch, unless `form` is 0.
data {
  int N, form;
  vector[N] x, y;
  array[N] int<lower=1, upper=4> g;
}
transformed data {
  vector[N] t = x;
  if (form == 1) {
    t = linspaced_vector(N, 1, N);
  } else if (form == 2) {
    for (n in 1 : N) {
      t[n] = n / 10.0;
    }
  } else if (form == 3) {
    vector[4] sums = zeros_vector(4), sizes = zeros_vector(4);
    for (n in 1 : N) {
      sums[g[n]] += x[n];
      sizes[g[n]] += 1;
    }
    t -= (sums ./ sizes)[g];
  }
}
parameters {
  real a, b;
}
model {
  [a, b] ~ normal(0, 0.5);
  y ~ normal(a + b * t, 1);
}
