# Print the reference values of survival and cmprsk for one data set, as lines of "name,value,value,...".
# Usage: Rscript compute.R DATA.csv > VALUES.csv
# Columns: entry, time, status (0 censored, 1 event, 2 competing), stratum, x1, x2, group, arm.
suppressMessages({library(survival); library(cmprsk)})
d <- read.csv(commandArgs(TRUE)[1])
emit <- function(name, values) cat(name, sprintf("%.12g", values), sep = ",", fill = 1e6)
times <- quantile(d$time, c(0.25, 0.5, 0.75), type = 1)
emit("times", times)
d$state <- factor(d$status, 0:2)
d$id <- seq_len(nrow(d))
for (design in c("plain", "entry", "strata", "both")) {
  d$start <- if (design %in% c("entry", "both")) d$entry else -1
  d$s <- if (design %in% c("strata", "both")) d$stratum else 1
  d$y <- Surv(d$start, d$time, d$status == 1)
  put <- function(name, values) emit(paste(design, name), values)
  efron <- coxph(y ~ x1 + x2 + strata(s), d)
  put("efron", c(coef(efron), sqrt(diag(vcov(efron))), efron$loglik[2]))
  put("zph", cox.zph(efron)$table[, "p"])
  breslow <- coxph(y ~ x1 + x2 + strata(s), d, ties = "breslow")
  put("breslow", c(coef(breslow), breslow$loglik[2]))
  baseline <- survfit(breslow, data.frame(x1 = 0, x2 = 0), se.fit = FALSE)
  put("baseline", summary(baseline, times[1:2], extend = TRUE)$cumhaz)
  harrell <- concordance(y ~ x1 + strata(s), d, reverse = TRUE)
  put("concordance", c(harrell$concordance, sqrt(harrell$var)))
  if (design %in% c("plain", "strata")) {
    logrank <- survdiff(Surv(time, status == 1) ~ group + strata(s), d)
    put("logrank", pchisq(logrank$chisq, length(unique(d$group)) - 1, lower.tail = FALSE))
    if (any(d$status == 2)) put("gray", cuminc(d$time, d$status, d$group, d$s)$Tests[1, "pv"])
  }
  curve <- summary(survfit(y ~ 1, d), times)
  put("kaplan_meier", c(curve$surv, curve$std.err, curve$n.risk))
  main <- coxph(y ~ arm + x1 + I(x1^2) + strata(s), d)
  full <- coxph(y ~ arm + x1 + I(x1^2) + I(arm * x1) + strata(s), d)
  put("interaction", pchisq(2 * (full$loglik[2] - main$loglik[2]), 1, lower.tail = FALSE))
  if (any(d$status == 2) && design %in% c("plain", "entry")) {
    incidence <- summary(survfit(Surv(start, time, state) ~ 1, d, id = id), times)
    put("aalen_johansen", c(incidence$pstate[, 2], incidence$std.err[, 2]))
    causes <- coxph(Surv(start, time, state) ~ x1 + x2, d, id = id, ties = "breslow")
    put("cause_specific", summary(survfit(causes, d[1, c("x1", "x2")]), times)$pstate[, 1, 2])
  }
}
