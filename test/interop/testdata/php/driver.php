<?php
// The PHP client. The commands are described in client.go.

function execute(?SoapClient &$client, array $fields): array
{
    switch ($fields[0]) {
        case 'open':
            $client = new SoapClient($fields[1], [
                'soap_version' => $fields[2] === 'Soap11' ? SOAP_1_1 : SOAP_1_2,
                'features' => SOAP_WAIT_ONE_WAY_CALLS,
                'cache_wsdl' => WSDL_CACHE_NONE,
            ]);
            return ['ok'];
        case 'place':
            $client->Place(['Number' => $fields[1], 'Note' => $fields[2]]);
            return ['ok'];
        case 'quote':
            $reply = $client->Quote(['Number' => $fields[1], 'Note' => $fields[2]]);
            return ['ok', $reply->Number, $reply->Offer];
        case 'close':
            return ['ok'];
    }
    return ['error', "unknown command $fields[0]"];
}

$client = null;
while (($line = fgets(STDIN)) !== false) {
    try {
        $answer = execute($client, explode("\t", rtrim($line, "\n")));
    } catch (SoapFault $fault) {
        // PHP reports its own failures as faults with these codes.
        $answer = in_array($fault->faultcode, ['HTTP', 'WSDL'], true)
            ? ['error', $fault->getMessage()]
            : ['fault', $fault->getMessage(), $fault->detail->UnknownPart->Part ?? ''];
    }
    echo strtr(implode("\t", $answer), "\n", ' '), "\n";
}
