"""The numbers that steer and judge the cut and the semi-modular posteriors."""

# The search for modes -----------------------------------------------------------------------------
# Parameters in η. A Hessian for each φ costs d gradients, so past the first figure NUTS is cheaper,
# and past the second the matrices of one batch no longer fit in memory.
MOST_FOR_AUTO, MOST_FOR_LAPLACE = 100, 500
SURVEY = 64  # values of φ at which modes are found from scratch; fewer if η is long
MOST_MODES = 6  # All the labellings of a mixture of three.
NEGLIGIBLE_MODE = 1e-4  # of the mass: under one draw in 4000
SAME_MODE = 0.5  # standard deviations; two maxima cannot be closer than this and distinct
SHARE_WITH_A_MODE = 0.75  # Below this share of the survey, Laplace fits are not worth trying.

# The pilot ----------------------------------------------------------------------------------------
PILOT_ROWS, PILOT_CHAINS = 12, 2  # values of φ, and the fewest chains at each that give an R-hat
PILOT_LENGTH = 160  # Together about 4000 draws, which see tails down to a mass of 1e-3.
PILOT_PROPOSALS = 400  # at each of its φ, which give a chance of acceptance to a few per cent
# A Laplace fit whose proposals are this efficient is a better metric than a short warm-up finds.
GOOD_METRIC = 0.3
# Warm-up iterations from a Laplace fit, which needs only a step size, and from scratch.
PILOT_WARMUP_FROM_MODES, PILOT_WARMUP_FROM_SCRATCH = 80, 300
# Laplace's coordinates suit a conditional whose spread in them is within this factor of 1 and whose
# median is within these sds. NUTS absorbs no larger difference of scales without a new metric.
SCALE_FACTOR, FAR_OFF_CENTRE = 4, 3

# The choice of method. Errors are total variation distances. --------------------------------------
EXACT_ENOUGH = 2e-3  # for the normal: it moves a tail probability by less than 4000 draws can show
SMALL_BIAS = 2e-4  # for resampling: a tenth of that, since the bound on it is itself noisy
# For each φ; the fewest that reach `SMALL_BIAS` are used.
PROPOSALS = (8, 12, 16, 20, 24, 32, 48, 64, 96, 128, 256, 512)
MOST_WORTHWHILE = 128  # proposals; beyond these NUTS is cheaper.
FEWEST_TO_BORROW = 10  # parameters; a smaller Hessian costs less than the fewest proposals.
# If the survey's values of φ are too far apart to borrow from, this many are tried, provided that
# their own Hessians waste at most a tenth of the work.
MORE_LENDERS, DRAWS_PER_LENDER = 128, 10
# A method that the user chose is warned of past these errors: about a third of a 90% interval's two
# tails for the normal, and a twentieth for resampling, whose error is all in the tails.
VISIBLE_ERROR, VISIBLE_BIAS = 0.03, 0.005
WRONG_WEIGHTS = 0.05  # Only a bias this large upsets the shares of modes, or m(w|φ).

# A short chain for each φ -------------------------------------------------------------------------
# Warm-up iterations: with a Laplace metric, with the pilot's, to adapt a metric, and for a second
# try.
WARMUP_FROM_MODE, WARMUP_FROM_PILOT, WARMUP_FOR_METRIC, CAREFUL_WARMUP = 20, 40, 150, 300
# A chain runs for this many autocorrelation times, which leaves e⁻⁸ of its start, within these
# limits.
TIMES_TO_FORGET, SHORTEST_CHAIN, LONGEST_CHAIN = 4, 10, 500
STUCK = 0.2  # A mean acceptance this far below its target means that the step size has failed.
# If this share of the pilot's trees are full, a chain's own are no sign of trouble.
DEEP_TREES = 0.05
DRIFT_LEVEL = 1e-3  # of the sign test, over all coordinates, so that sound runs are rarely repeated
MOST_EXTENSIONS = 2  # Each triples the chains' length.

# Several draws for each φ -------------------------------------------------------------------------
LONG_CHAIN = 40  # From this many draws a φ, a chain that can be judged by itself wastes little.
# Warm-up iterations of such a chain. They find its step size and its bulk; it has the metric of a
# central φ, and adapts its own only if it then mixes slowly.
WARMUP_FROM_CENTRE = 60
# Up to the first number, draws of data are taken for imputations and repeated. Up to the second
# they are not judged as a chain, since Stan's limits on R-hat and the ESS presume 400 draws.
FEW_IMPUTATIONS, MOST_IMPUTATIONS = 100, 400
# Such draws are a chain after all if their autocorrelation passes so many standard errors.
MEMORY_ERRORS = 3
POOLED_SHORTFALL = 0.05  # of an sd, which takes a 90% interval's coverage down to 88%
ADVISED_IMPUTATIONS = 20  # With these, no share of missing information falls that short.

# Whose draws are upstream's? ----------------------------------------------------------------------
STEIN_ERRORS = 5  # Monte Carlo errors; a right density passes 10,000 such checks 99 times in 100.
# Draws. With fewer the errors are themselves unknown, and these show a shift of a fifth of an sd.
FEWEST_FOR_STEIN, MOST_FOR_STEIN = 100, 2000
# With fewer, the regression on control variates adds more noise than it takes.
DRAWS_PER_CONTROL = 10

# Module one, fitted in the joint program ----------------------------------------------------------
# Its draws are stretched this much about their mean to look for a wall, which is then 5 sds out.
WALL_STRETCH, WALL_PROBES = 1.5, 500
# A mode is the estimate if it is within this many sds of the median. One on a bound of a normal or
# an exponential density is within 1.2; one that is further is a spike, and not typical.
TYPICAL_MODE = 2

# Semi-modular posteriors --------------------------------------------------------------------------
# Unthinned, NUTS learns spreads slowly, and every draw of φ costs a conditional. So the joint fit
# starts thinned, and is run until its autocorrelation time is this short.
JOINT_THINNING, JOINT_TIME = 2, 3
FEWEST_JOINT_DRAWS = 1000  # With fewer, the ESS cannot reach what Stan's own checks ask.
FEWEST_PARTICLES = 2000  # Metropolis moves fit a covariance to the half that survive resampling.
LEAST_UPSTREAM_ESS = 100  # Reweighted draws of φ then give each mean to a tenth of its sd.
# Importance points for m(w|φ) are raised through these counts until the error of its log, which
# moves means by as many sds, is small. The next two errors call for a warning and for a refusal.
INTEGRAL_POINTS = (16, 64, 256, 1024)
SMALL_LOG_M_ERROR, LARGE_LOG_M_ERROR, HOPELESS_LOG_M_ERROR = 0.03, 0.1, 0.5
# `upstream` is of another module one if it is this many sds, beyond noise, from the fit at rate 0.
OTHER_MODULE_ONE = 0.3
# Leave-one-out takes these draws of φ, and of η at each. The outer ones carry most of the error.
LOO_OUTER, LOO_INNER = 1000, 50
# With many units the draws are thinned to about this many log densities, but not below the fewest
# draws of φ, or of the whole posterior. Those leave the total an error of a few tenths.
LOO_VALUES, LOO_FEWEST_OUTER, LOO_FEWEST_DRAWS = 1 << 23, 200, 1000
LOO_POOLED_EVERY = 10  # One φ in so many lends its weights of η to a Pareto k: 1000 at the least.

# The conflict between the modules -----------------------------------------------------------------
# The variance of a shift is at least this share of the cut's. A smaller one is the difference of
# two nearly equal variances, and mostly their error.
LEAST_INFORMATION = 0.2
# Normal quantiles to which the cut's are mapped. Further out, 4000 draws leave under 25 in a tail.
SCORE_KNOTS = (-2.5, -2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5)
# A departure from normality within this many Monte Carlo errors would only add noise to the test.
NOISE_ERRORS = 2
DRAWS_PER_COORDINATE = 50  # With fewer effective ones, noise is over 0.4 of each eigenvalue.
FEWEST_FOR_CONFLICT = 400  # draws, which give a shift to a tenth of an sd
CONFLICT_LEVEL = 0.05  # The usual one; it only chooses the words.

# Memory -------------------------------------------------------------------------------------------
MOST_CARRIED = 1000  # elements of an upstream variable that a result keeps for a later module
MOST_PROPAGATED = 1 << 27  # values, which is a gigabyte

# A chain whose log density rises by more than this had not reached the bulk when it began. At
# stationarity two log densities differ with an sd of about √d, and with long tails if d is small.
CLIMB, CLIMB_IN_SDS = 10, 4
# Laplace's approximation may be off by this much at the pilot's own draws. More shows a tail that
# the chains reached, but no proposal did.
MISSED_TAIL = 0.1
