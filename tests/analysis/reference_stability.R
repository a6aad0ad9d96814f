# Prints the values that test_stability.py holds: Rscript reference_stability.R data/stability.csv
library(brglm2)
trials <- read.csv(commandArgs(TRUE)[1])
trials <- trials[trials$response != "", ]
scores <- t(sapply(split(trials, trials$participant), function(own) {
  z <- function(rows) qnorm((sum(own$response[rows] == "unstable") + 0.5) / (sum(rows) + 1))
  hits <- z(own$stability == "unstable")
  alarms <- z(own$stability == "stable")
  fit <- coef(glm(response == "unstable" ~ margin, binomial, own, method = "brglmFit", type = "AS_mean",
                  epsilon = 1e-10, maxit = 1000, slowit = 0.5))
  c(d = hits - alarms, c = -(hits + alarms) / 2, slope = fit[[2]], threshold = -fit[[1]] / fit[[2]], jnd = -log(3) / fit[[2]])
}))
print(scores, digits = 8)
print(t.test(scores[, "d"]), digits = 8)
print(t.test(scores[, "c"]), digits = 8)
