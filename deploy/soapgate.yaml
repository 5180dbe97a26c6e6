# The configuration that the package starts with. After a change,
# run "soapgate check --config FILE", and reload.

# Loopback only. 0.0.0.0:8080 is every interface.
listen: 127.0.0.1:8080
data_dir: /var/lib/soapgate
# database: postgres://soapgate@localhost/soapgate

# "soapgate init --wsdl URL" writes a route for a service.
routes: []
