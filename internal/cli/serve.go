package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/soapgate/soapgate/internal/config"
	"github.com/soapgate/soapgate/internal/server"
)

func serveCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the gateway", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.Load(file)
			if err != nil {
				return err
			}
			s, err := server.Start(cmd.Context(), c, newLogger(c.Log))
			if err != nil {
				return err
			}
			return s.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVarP(&file, "config", "c", "soapgate.yaml", "the configuration `file`")
	return cmd
}

// newLogger writes to standard error. Of a flood of equal lines it keeps one
// in a hundred.
func newLogger(c config.Log) *zap.Logger {
	level, _ := zapcore.ParseLevel(string(c.Level)) // config has checked it
	form := zap.NewProductionEncoderConfig()
	form.EncodeTime, form.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(form)
	info, err := os.Stderr.Stat()
	if terminal := err == nil && info.Mode()&os.ModeCharDevice != 0; c.Format == config.LogConsole || c.Format == config.LogAuto && terminal {
		encoder = zapcore.NewConsoleEncoder(form)
	}
	return zap.New(zapcore.NewSamplerWithOptions(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level), time.Second, 100, 100))
}
