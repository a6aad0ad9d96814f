# The expected values of test_design.py that involve groups or covariates. Run it in this directory.
# Each test is computed from its published formula on cell means, and shares no code with the Python implementation.
library(sandwich)
library(clubSandwich)
options(digits = 9)
set_row <- function(name, ...) cat(name, c(...), "\n")

fit_slopes <- function(trials) {
  cells <- aggregate(rt ~ participant + session + angle, subset(trials, pair == "same" & correct == 1), mean)
  sapply(split(cells, cells$session), function(session_cells) {
    by_participant <- split(session_cells, factor(session_cells$participant, sort(unique(cells$participant))))
    sapply(by_participant, function(rows) if (nrow(rows)) 1000 * coef(lm(rt ~ angle, rows))[[2]] else NA)
  })
}

# Johansen (1980) and Brunner, Dette and Munk (1997), with a covariance matrix for each group.
test_contrast <- function(scores, groups, between, within) {
  samples <- lapply(split(as.data.frame(scores), groups), as.matrix)
  means <- unlist(lapply(samples, colMeans))
  contrast <- between %x% within
  parts <- lapply(seq_along(samples), function(g) {
    selector <- diag(as.numeric(seq_along(samples) == g), length(samples))
    contrast %*% (selector %x% (cov(samples[[g]]) / nrow(samples[[g]]))) %*% t(contrast)
  })
  dfs <- sapply(samples, nrow) - 1
  trace <- function(m) sum(diag(m))
  covariance <- Reduce(`+`, parts)
  estimate <- contrast %*% means
  df1 <- nrow(contrast)
  if (nrow(within) > 1) {
    f <- sum(estimate^2) / trace(covariance)
    df2 <- trace(covariance)^2 / sum(sapply(parts, function(part) trace(part %*% part)) / dfs)
    return(c(f, pf(f, trace(covariance)^2 / trace(covariance %*% covariance), df2, lower.tail = FALSE)))
  }
  shares <- lapply(parts, function(part) solve(covariance, part))
  a <- sum(sapply(shares, function(share) trace(share %*% share) + trace(share)^2) / dfs) / 2
  f <- drop(t(estimate) %*% solve(covariance, estimate)) / (df1 + 2 * a - 6 * a / (df1 + 2))
  c(f, pf(f, df1, df1 * (df1 + 2) / (3 * a), lower.tail = FALSE))
}
differ <- function(k) t(contr.poly(k))
average <- function(k) matrix(1 / k, 1, k)

cat("The training study\n")
people <- read.csv("data/training/people.csv", colClasses = c(participant = "character"))
slopes <- fit_slopes(read.csv("data/training/trials.csv", colClasses = c(participant = "character")))
people <- cbind(people, slopes[people$participant, ])
completers <- subset(people, !is.na(post))
for (outcome in list(group = with(completers, pre + post), interaction = with(completers, post - pre))) {
  with(t.test(outcome ~ completers$group), set_row("Welch F, df, p", statistic^2, parameter, p.value))
}
set_row("session F, p", test_contrast(completers[c("pre", "post")], completers$group, average(2), differ(2)))
ancova <- lm(post ~ group + pre, completers)
set_row("baseline ANCOVA b, F", coef(ancova)[2], coef(ancova)[2]^2 / vcovHC(ancova, "HC2")[2, 2])
robust <- coef_test(lm(pre ~ anxiety, people), "CR2", cluster = people$participant)[2, ]
set_row("anxiety at pre t, df, p", robust$tstat, robust$df_Satt, robust$p_Satt)
set_row("completers' means", with(subset(completers, group == "control"), mean(pre)))
changes <- split(with(completers, post - pre), completers$group)
set_row("d of change", abs(diff(sapply(changes, mean))) / sqrt(mean(sapply(changes, var))))

cat("unequal-variances.csv\n")
trials <- read.csv("data/unequal-variances.csv")
slopes <- fit_slopes(trials)
groups <- trials$group[match(rownames(slopes), trials$participant)]
with(t.test(slopes[, "post"] - slopes[, "pre"] ~ groups), set_row("t, df, p", statistic, parameter, p.value))

cat("made_up_scores()\n")
rows <- expand.grid(hand = 0:1, time = 0:2, who = 0:22)
group <- findInterval(0:22, c(5, 12))
rows$y <- sin(rows$who^2) + 0.3 * group[rows$who + 1] * rows$time + (1 + rows$time) * sin((seq_len(138) - 1)^2)
scores <- matrix(rows$y, 23, byrow = TRUE)
site <- 0:22 %% 2
age <- 20 + (0:22 * 7) %% 11
for (terms in list("site", c("group", "site"), "session", "hand", c("group", "hand"), c("group", "session"),
                   c("session", "hand"), c("group", "site", "session", "hand"))) {
  code <- function(name, k) if (name %in% terms) differ(k) else average(k)
  between <- code("group", 3) %x% code("site", 2)
  within <- code("session", 3) %x% code("hand", 2)
  set_row(paste(terms, collapse = "*"), test_contrast(scores, 2 * group + site, between, within))
}
ancova <- lm(rowMeans(scores) ~ C(factor(site), sum) * C(factor(group), sum) + age)
set_row("site|age F", coef(ancova)[2]^2 / vcovHC(ancova, "HC2")[2, 2])
robust <- coef_test(lm(scores %*% rep(c(-1, 1), 3) ~ age), "CR2", cluster = 1:23)[2, ]
set_row("age*hand without groups F, df, p", robust$tstat^2, robust$df_Satt, robust$p_Satt)
