# The configuration of ../compose.yaml.
listen: 0.0.0.0:8080
admin: {listen: 0.0.0.0:8081, token: "${SOAPGATE_ADMIN_TOKEN}"}
data_dir: /var/lib/soapgate
database: ${SOAPGATE_DATABASE}
notification: {}
routes: []
