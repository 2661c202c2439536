"""The numbers that steer and judge an adjustment. docs/methods.md states their rules."""

FEWEST_DRAWS = 10  # Nothing can be computed from fewer; the ESS warns long before.
# With fewer draws for each parameter, the inverse of their covariance is biased by over a quarter.
# Random effects make each unit's term far from quadratic, and the gradient IJ then needs the
# second.
DRAWS_PER_PARAMETER, DRAWS_PER_PARAMETER_WITH_EFFECTS = 5, 40
COLLINEAR = 1e-7  # A coordinate that the others explain to this many sds is so but for rounding.
NOISY = 0.1  # A Monte Carlo error of this share of the SE moves a 90% interval's coverage by 3%.
SCORE_BATCHES = 10  # of the draws behind `score_avg`, whose scatter gives its Monte Carlo error
# The debiased IJ compares up to this many stretches of draws, each long enough to outlast their
# autocorrelation.
MOST_STRETCHES, SHORTEST_STRETCH = 20, 50

# The gradient IJ needs Stein's identity. It is taken to fail if E[g] or K's diagonal is off by this
# much and by this many Monte Carlo errors, or if K is this near to singular.
STEIN_GAP, STEIN_ERRORS, LEAST_STEIN_GAIN = 0.1, 5, 0.05

# Flags --------------------------------------------------------------------------------------------
CLEAR = 3  # Monte Carlo errors; a guard acts only on what passes its limit by this many.
# The prior decides a quantity if it supplies most of its precision, and clearly more than a little.
PRIOR_SHARE, SOME_PRIOR_SHARE = 0.5, 0.2
FEWEST_PIECES = (
    3  # A variance from fewer effective units or clusters has under 2 degrees of freedom.
)
# A variance may shrink to the first share of the posterior's on trust; or to the second, where the
# prior's share is known to `PRECISE_SHARE` or cannot be told. Below that, `log_lik` must explain
# the first share of the quantity's draws, or the second if it looks like a random effect.
FREE_SHRINKAGE, FREE_SHRINKAGE_IF_RULED_OUT, PRECISE_SHARE = 0.7, 0.25, 0.1
EXPLAINED, EXPLAINED_OF_AN_EFFECT = 0.75, 0.9
SAME_FACTOR = 0.01  # `lik_scale` may differ this much from the measured factor, as if rounded.
# Regressions on the draws take at most this many global quantities, and one for this many draws.
MOST_GLOBALS, DRAWS_PER_GLOBAL = 250, 10
# The sketch of `log_lik` has at most this many sums of units, and one for this many draws.
MOST_BUCKETS, DRAWS_PER_BUCKET = 200, 8

# Guesses, for a fit without its program -----------------------------------------------------------
# So that they cost little beside the adjustment: the variables tried, and their elements that are
# correlated with the units, and that enter the test for a population distribution.
MOST_VARIABLES, PROBES, MOST_ELEMENTS = 16, 7, 500
# The slope of the log density on the summed `log_lik` is 1 but for the priors. Within the first
# figure nothing more is tried. Priors move it by up to the second factor, or with separable priors
# regressed out the third.
PLAINLY_ONE, MOVED_BY_PRIORS, MOVED_BY_OTHER_PRIORS = 0.05, 0.75, 0.9
# The slope is the factor itself if the regression leaves this little of the log density and its
# error is this small. A factor is then reported if it is this far from 1, which moves SEs as much.
NOTHING_LEFT, EXACT_SLOPE, NOTABLE_FACTOR = 0.005, 0.01, 0.03
# An element is local if its squared correlation with some unit passes this, and chance; the units
# within this share of that peak are at most this share of all; and they hold this share of the
# total.
LOCAL_PEAK, NEAR_THE_PEAK, LOCAL_UNITS, LOCAL_STRENGTH = 0.1, 0.3, 0.25, 0.75
# Local variables are random effects if their prior is at least this share as tight as a population
# distribution would be, or shrinks them by as much; fixed effects' priors come nowhere near it.
POPULATION_LIKE = 0.15
# `log_lik` explains little of a hyperparameter: under the first share where that is all the
# evidence, and under the second where it only confirms.
HYPERPARAMETER, PERHAPS_HYPERPARAMETER = 0.15, 0.5
PRIOR_PRECISION = (
    0.1  # Without `lp__`: the share of the effects' precision that shows a tight prior.
)

# Replicate weights average the full-sample weights. Outside this factor they are on another scale.
REPLICATE_MEAN = 1.25
