#!/usr/bin/env perl
# A text tool that takes the mock's "stamp: COUNT MS". A hundred of these leave
# the processor to the server, which a hundred Go or Node processes would not.
use strict;
use warnings;
use Time::HiRes qw(gettimeofday sleep time);

my ($count, $ms) = <STDIN> =~ /^stamp: (\d+) (\d+)/ or exit 2;
my $start = time;
for my $n (1 .. $count) {
    my $wait = $start + $n * $ms / 1000 - time;
    sleep $wait if $wait > 0;
    syswrite STDOUT, sprintf 't%d%06d000 ', gettimeofday;
}
