<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the jars: the tests ask Maven for the classpath. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>soapgate.test</groupId>
  <artifactId>activemq-peers</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-amqp</artifactId><version>6.1.7</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-kahadb-store</artifactId><version>6.1.7</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-jaas</artifactId><version>6.1.7</version></dependency>
  </dependencies>
  <build>
    <plugins>
      <plugin><artifactId>maven-dependency-plugin</artifactId><version>3.8.1</version></plugin>
    </plugins>
  </build>
</project>
