#!/usr/bin/env perl
# Asks for a hundred permissions in Claude Code's protocol, and notes in the file
# "times" when each answer comes.
use strict;
use warnings;
use Time::HiRes qw(gettimeofday);

open my $times, '>', 'times' or die;
$| = 1;
<STDIN> for qw(initialize gate prompt);
for my $n (1 .. 100) {
    print qq({"type":"control_request","request_id":"$n","request":{"subtype":"can_use_tool","tool_name":"Bash","input":{"command":"true"}}}\n);
    <STDIN> =~ /"allow"/ or exit 1;
    syswrite $times, sprintf "%d%06d000\n", gettimeofday;
}
print qq({"type":"result","subtype":"success"}\n);
