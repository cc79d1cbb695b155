# bridgesampling on the Pima model: Rscript bridge.R DESIGN DRAWS CHAINS.
# It prints the CPU seconds of the bridge and its error measure, the log evidence, and that error.
suppressMessages(library(bridgesampling))
arguments <- commandArgs(trailingOnly = TRUE)
design <- as.matrix(read.table(arguments[1]))
draws <- as.matrix(read.table(arguments[2]))
chain <- rep(seq_len(as.integer(arguments[3])), each = nrow(draws) / as.integer(arguments[3]))
samples <- coda::mcmc.list(lapply(unique(chain), function(k) coda::mcmc(draws[chain == k, ])))

log_posterior <- function(beta, data) {
  margins <- drop(data %*% beta)
  size <- abs(margins)
  sum((margins - size) / 2 - log1p(exp(-size))) + sum(dnorm(beta, 0, 10, log = TRUE))
}
bound <- setNames(rep(Inf, ncol(draws)), colnames(draws))
set.seed(round(1e6 * abs(draws[1, 1])))
spent <- system.time({
  found <- bridge_sampler(samples, log_posterior = log_posterior, data = design,
                          lb = -bound, ub = bound, silent = TRUE)
  error <- sqrt(error_measures(found)$re2)
})
cat(spent[["user.self"]] + spent[["sys.self"]], format(found$logml, digits = 12), error, "\n")
