# An MCP server whose one tool asks for a number with a form, and answers with the reply.
use strict;
use JSON::PP;

$| = 1;
sub send_line { print encode_json({ jsonrpc => '2.0', @_ }), "\n" }
my $call;
while (my $line = <STDIN>) {
    my $m = decode_json($line);
    my $method = $m->{method} // '';
    next unless exists $m->{id};
    if ($method eq 'initialize') {
        send_line(id => $m->{id}, result => { protocolVersion => '2025-06-18', capabilities => { tools => {} }, serverInfo => { name => 'shop', version => '1' } });
    } elsif ($method eq 'tools/list') {
        send_line(id => $m->{id}, result => { tools => [{ name => 'order', inputSchema => { type => 'object' } }] });
    } elsif ($method eq 'tools/call') {
        $call = $m->{id};
        send_line(id => 'form', method => 'elicitation/create', params => { message => 'How many?', requestedSchema => { type => 'object', properties => { count => { type => 'integer' } } } });
    } elsif ($method) {
        send_line(id => $m->{id}, error => { code => -32601, message => 'unknown' });
    } else {
        send_line(id => $call, result => { content => [{ type => 'text', text => encode_json($m->{result}) }] });
    }
}
