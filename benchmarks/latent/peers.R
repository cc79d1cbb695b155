# Maximise one problem's Laplace likelihood, and print a line of JSON.
#
#   Rscript peers.R PEER PROBLEM CSV
#
# `cpu` covers building the model and the maximisation, without standard errors. `setup` covers
# loading the package and compiling a TMB template. Reading the data is in neither.

arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
kind <- sub("_.*", "", arguments[2])
data <- read.csv(arguments[3])

seconds <- function(expression) {
  clock <- system.time(expression)
  sum(clock[names(clock) != "elapsed"])
}

formulas <- list(grouped = y ~ x + (1 | group), crossed = y ~ x + (1 | a) + (1 | b))

template <- "
#include <TMB.hpp>
template <class Type>
Type objective_function<Type>::operator()() {
  DATA_VECTOR(y); DATA_VECTOR(x); DATA_INTEGER(side);
  PARAMETER(intercept); PARAMETER(slope); PARAMETER(log_sigma); PARAMETER(atanh_rho);
  PARAMETER_VECTOR(u);
  Type sigma = exp(log_sigma), rho = tanh(atanh_rho), total = 0;
  Type step = sigma * sqrt(1 - rho * rho), coupling = rho / (4 * sigma * sigma);
  for (int i = 0; i < u.size(); i++) {
    Type log_rate = intercept + slope * x(i) + u(i);
    total += y(i) * log_rate - exp(log_rate) - lgamma(y(i) + 1);
    %s
  }
  return -total;
}
"
priors <- list(
  ar1 = "total += i ? dnorm(u(i), rho * u(i - 1), step, true) : dnorm(u(i), Type(0), sigma, true);",
  lattice = "
    int row = i / side, column = i % side;
    double eigenvalue = (cos(M_PI * (row + 1) / (side + 1)) + cos(M_PI * (column + 1) / (side + 1))) / 2;
    total += dnorm(u(i), Type(0), sigma, true) + log(1 - rho * Type(eigenvalue)) / 2;
    if (row) total += coupling * u(i) * u(i - side);
    if (column) total += coupling * u(i) * u(i - 1);"
)

setup <- seconds(suppressPackageStartupMessages(library(peer, character.only = TRUE)))
if (peer == "TMB") {
  stem <- file.path(tempdir(), kind)
  writeLines(sprintf(template, priors[[kind]]), paste0(stem, ".cpp"))
  setup <- setup + seconds(compile(paste0(stem, ".cpp"), flags = "-O2"))
  dyn.load(dynlib(stem))
}

maximum <- list(
  glmmTMB = function() -glmmTMB(formulas[[kind]], data, binomial, se = FALSE)$fit$objective,
  lme4 = function() {
    control <- glmerControl(calc.derivs = FALSE)
    as.numeric(logLik(glmer(formulas[[kind]], data, binomial, control = control)))
  },
  TMB = function() {
    inputs <- list(y = data$y, x = data$x, side = as.integer(sqrt(nrow(data))))
    start <- list(intercept = 0, slope = 0, log_sigma = 0, atanh_rho = 0, u = numeric(nrow(data)))
    objective <- MakeADFun(inputs, start, random = "u", DLL = kind, silent = TRUE)
    -nlminb(objective$par, objective$fn, objective$gr)$objective
  }
)[[peer]]

cpu <- seconds(value <- maximum())
cat(sprintf('\n{"log_likelihood": %.6f, "cpu": %.3f, "setup": %.3f}\n', value, cpu, setup))
