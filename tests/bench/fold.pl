#!/usr/bin/perl
# Folds perf script's text into "comm;root;...;leaf PERIOD", and does nothing else.
use strict;
use warnings;

my (%sums, @frames, $comm, $period);
while (<>) {
    if (/^\s+\w+ (.+?)(?:\+0x\w+)? \([^(]*\)$/) {
        push @frames, $1;
    } elsif (/^(\S.*?)\s+\d+\s.*:\s+(\d+) /) {
        ($comm, $period) = ($1, $2);
    } elsif (defined $comm) {
        $sums{join ';', $comm, reverse @frames} += $period;
        @frames = ();
        undef $comm;
    }
}
print "$_ $sums{$_}\n" for sort keys %sums;
