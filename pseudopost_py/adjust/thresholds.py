"""The numbers that steer and judge an adjustment. docs/methods.md states their rules."""

FEWEST_DRAWS = 10  # Nothing can be computed from fewer; the ESS warns long before.
# With fewer draws for each parameter, the inverse of their covariance is biased by over a quarter.
# Random effects make each unit's term far from quadratic, and the gradient IJ then needs the
# second.
DRAWS_PER_PARAMETER, DRAWS_PER_PARAMETER_WITH_EFFECTS = 5, 40
COLLINEAR = 1e-7  # A coordinate that the others explain to this many sds is so but for rounding.
NOISY = 0.1  # A Monte Carlo error of this share of the SE moves a 90% interval's coverage by 3%.
TOO_NARROW = 0.8  # With this share of the right SE, a 90% interval covers 81% of the time.
SCORE_BATCHES = 10  # of the draws behind `score_avg`, whose scatter gives its Monte Carlo error
# The debiased IJ compares up to this many stretches of draws, each long enough to outlast their
# autocorrelation.
MOST_STRETCHES, SHORTEST_STRETCH = 20, 50

# The gradient IJ needs Stein's identity. It is taken to fail if E[g] or K's diagonal is off by this
# much and by this many Monte Carlo errors, or if K is this near to singular.
STEIN_GAP, STEIN_ERRORS, LEAST_STEIN_GAIN = 0.1, 5, 0.05

NOTABLE_REPAIR = 0.01  # Dropping negative eigenvalues is reported if it adds this to a variance.
# Hotelling's test has little power left with more restrictions than this share of the df.
MOST_RESTRICTIONS = 2 / 3

# Mapping ------------------------------------------------------------------------------------------
# Without a model, at most this many quantities are coordinates, so that the map takes about a
# second. Beyond the fewest, their influences may take up this many values (32 MB).
MOST_COORDINATES, FEWEST_COORDINATES, MOST_INFLUENCES = 500, 20, 1 << 22
# A line in the coordinates leaves under the first share of a quantity's variance only by rounding.
# If it leaves over the second, its SE could be 5% short, and the quantity's own influence is used.
ROUNDING_LEFT, NONLINEAR = 1e-8, 0.1
# A recomputed quantity has moved if its median has by this many sds, which is more than skewness
# explains. Its spread may differ from its own influence's by the factor that curvature can.
MOVED, OTHER_SPREAD = 0.25, 1.5
# The mean absolute deviation is 0.8 sd for a normal and 0.64 for t on 3 df. Below this, a few
# outlying draws decide the mean and the sd, as for a ratio whose denominator may be zero.
HEAVY_TAILS = 0.5
# The joint map may miss a quantity's own SE by the first factor unnoticed. Beyond that its interval
# is widened, and beyond the second its draws are rescaled, at the cost of any linear constraint.
SAME_SE, OTHER_SE = 1.01, 1.1
MOSTLY_NOISE = 0.25  # A variance with this relative Monte Carlo error does not steer the map.
STRETCHES = (2.0, 4.0, 8.0, 16.0, 32.0)  # With the next, they reach a 99% interval on one df.
SMALL_DF = 10  # Below this, a 90% interval is over a tenth wider than the draws' own.
FEWEST_EVENTS = 50  # draws; from fewer, the direction of an indicator is a third noise.
LAST_QUANTILE = 2.5  # normal sds; 2000 draws have a dozen beyond it.

# Leverage -----------------------------------------------------------------------------------------
# The most entries of the pieces' matrices, which take under a second to decompose. For single units
# one number each is nearly as good, so they get less room.
MOST_CURVATURES, MOST_CURVATURES_OF_UNITS = 1 << 20, 1 << 17
MOST_DIFFERENCED = 100  # parameters; their d² evaluations then cost about a tenth of sampling.
# A quadratic fits so closely that few draws for each coefficient will do. The most take seconds.
DRAWS_PER_COEFFICIENT, MOST_COEFFICIENTS = 1.5, 3000
CROWDED = 0.5  # With more parameters for each cluster, one number cannot stand for its curvature.
# A cluster is silent if its units' scores have under the first share of their expected squares. An
# active one's do not come from a lone unit if that holds under the second share.
SILENT, ONE_UNIT = 0.15, 0.5
# Curvatures take this many draws or values of `log_lik`, whichever is more.
FEWEST_FOR_CURVATURE, CURVATURE_VALUES = 500, 1 << 21
NO_LEVERAGE = 0.005  # If no unit has more, no SE moves by a quarter of a percent.
HIDDEN_LEVERAGE = 0.3  # Noise that can hide this much would hide that three clusters are treated.
# A series or a joint test keeps the design's df, unless the pieces leave under this share of it.
FAR_FEWER = 0.5
# A cross-derivative is a multiple of the score if that explains this share of it, and of its signs,
# over buckets of units. With the fewest, chance does so once in thousands.
PROPORTIONAL, BUCKETS_FOR_DISPERSION, FEWEST_BUCKETS = 0.85, 64, 10
ORTHOGONAL = 1.2  # A dispersion is nearly uncorrelated with the rest: its most variance inflation.

# Multilevel fits ----------------------------------------------------------------------------------
# The groups' derivatives are taken at one draw in so many, up to the second number. That leaves
# 1 or 2% of Monte Carlo error in an SE, and costs about a tenth of the sampling.
THINNING, MOST_DRAWS_USED = 4, 1000
# The draws must leave room for the first number of control variates. If there are draws enough,
# they leave room for the second, and one for each effect of the largest group.
FEWEST_CONTROLS, USUAL_CONTROLS = 10, 60
# Groups × parameters × draws. Past the first, 256 MB, only the draws that are needed are taken.
FEW_DERIVATIVES, MOST_DERIVATIVES = 1 << 26, 1 << 29
SCORE_STEP = 1e-4  # posterior sds; one-sided differences then lose about as much to curvature.
# Effects that lie within no group may be this many for each unit. With more, each is fitted to a
# few units, whose scores then understate their variance.
MOST_CROSSING = 0.25
NOTHING_ESTIMATED = 0.05  # With less of a variance from the groups, its df is in the thousands.
# A Box-Cox transform changes its slope by a share between these two for each sd. The first is a
# skewness of 0.3, and less may be noise. So many bisections find it to a hundredth of the second.
LEAST_BENDING, MOST_BENDING, BISECTIONS = 0.1, 1.5, 7
# Control variates are multiplied by this many coordinates, the variances first, and by the slopes
# of this many Box-Cox transforms.
MOST_MODIFIERS, MOST_BENT = 8, 3
MOST_PROBES = 32  # Random directions among crossing effects; they give a trace to within a quarter.
BENDABLE = 5  # A coordinate with a higher variance inflation factor is left as it is.
# Each element gets its own power of a scale if there are this many draws for each. A scale is no
# factor of a variable if products with it leave this share of its gradient's squares.
DRAWS_PER_PRODUCT, NO_PRODUCT = 2, 0.5
# If the fitted marginal information on a quantity has this relative Monte Carlo error, the
# quadratic does not fit or the effects' scatter was not taken up, and the SE is not used.
ROUGH_MARGINAL = 0.25
NOISY_MARGINAL = 0.12  # Past this, the gradient correction adds more noise than it removes.
NEAR_BOUND = 2.5  # posterior sds; a normal would put half a percent of its mass beyond the bound.
# Replicate weights whose changes vary within groups by under the first share of their squares
# were rounded, and by under the second were calibrated. Resampling within groups gives far more.
ROUNDED_WEIGHTS, CALIBRATED = 1e-4, 0.1
MOST_EFFECTS_SHOWN = 100  # The default table leaves out more, so that it fits a few screens.

# Flags --------------------------------------------------------------------------------------------
CLEAR = 3  # Monte Carlo errors; a guard acts only on what passes its limit by this many.
# The prior decides a quantity if it supplies most of its precision, and clearly more than a little.
PRIOR_SHARE, SOME_PRIOR_SHARE = 0.5, 0.2
# A quantity rests on few units if single pieces alone hold the first share of its information. So
# does one with fewer df than the second (two treated clusters, but not three) whose design effect
# on the SE is under the third share of the largest.
DECIDED_SHARE, FEWEST_DF, IMPLAUSIBLY_SMALL = 0.1, 1.5, 0.5
LEAST_REMAINDER = 0.005  # Of a partly decided parameter, a smaller share of information is noise.
CANCELLED = 1e-4  # Contributions that cancel to this share of their squares do so by construction.
# A variance may shrink to the first share of the posterior's on trust; or to the second, where the
# prior's share is known to `PRECISE_SHARE` or cannot be told. Below that, `log_lik` must explain
# the first share of the quantity's draws, or the second if it looks like a random effect.
FREE_SHRINKAGE, FREE_SHRINKAGE_IF_RULED_OUT, PRECISE_SHARE = 0.7, 0.25, 0.1
EXPLAINED, EXPLAINED_OF_AN_EFFECT = 0.75, 0.9
SAME_FACTOR = 0.01  # `lik_scale` may differ this much from the measured factor, as if rounded.
# Regressions on the draws take at most this many global quantities, and one for this many draws.
MOST_GLOBALS, DRAWS_PER_GLOBAL = 250, 10
RESTATES_TOTAL = 0.8  # No parameter of a regular model has this squared correlation with the total.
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
SWAMPED = 0.8  # If `log_lik` explains less of `lp__`, the rest is the density of latent variables.
# A quadratic in all the parameters explains more of `log_lik`, even with 20 units.
DETERMINED = 0.9
# A principal component of what the fit's columns leave of `log_lik` is a missing parameter if it
# has this share of a typical parameter's variance. Cubic terms stay well below that.
MISSING_PARAMETER = 0.05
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
# Without `lp__`: the share of the effects' precision that shows a tight prior.
PRIOR_PRECISION = 0.1

# A separate `log_lik` is unrelated to the draws if it explains under this share of every column.
# Draws without chains are checked in as many stretches as Stan has chains.
UNRELATED, STRETCHES_MATCHED = 0.05, 4

# Replicates times parameters. A refit takes about ten evaluations for each, so beyond this the
# refits would cost as much as sampling. Each ends within the second share of a typical shift.
MOST_REFITTED, REFIT_TOLERANCE = 10_000, 1e-3
# One Newton step may be far from the refit once it changes an SE by this much.
ROUGH_STEP = 0.1
# Replicate weights average the full-sample weights. Outside this factor they are on another scale.
REPLICATE_MEAN = 1.25
