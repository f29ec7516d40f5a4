# Folds perf script's text into "comm;root;...;leaf PERIOD". It takes no name with a blank, and so does less than others.
/^\t/ { sub(/\+0x.*/, "", $2); stack = ";" $2 stack; next }
NF { comm = $1; period = $(NF - 1); next }
{ sums[comm stack] += period; stack = "" }
END { for (key in sums) printf "%s %.0f\n", key, sums[key] }
