# Write an example data set of survival in the columns of compute.R. Usage: Rscript examples.R NAME > DATA.csv
suppressMessages(library(survival))
d <- switch(commandArgs(TRUE)[1],
  mgus2 = with(mgus2, data.frame(
    entry = floor(ifelse(pstat == 1, ptime, futime) * (id %% 3) / 4), time = ifelse(pstat == 1, ptime, futime),
    status = ifelse(pstat == 1, 1, 2 * death), stratum = sex, x1 = mspike, x2 = (age - 70) / 10,
    group = findInterval(age, c(60, 75)), arm = as.integer(hgb > 13))),
  pbc = with(pbc, data.frame(
    entry = floor(time / 30 * (id %% 3) / 4), time = ceiling(time / 30), status = c(0, 2, 1)[status + 1],
    stratum = ascites, x1 = log(bili), x2 = (age - 50) / 10, group = edema, arm = trt - 1)))
write.csv(na.omit(d), row.names = FALSE)
