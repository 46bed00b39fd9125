<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tilepass</groupId>
  <artifactId>tilepass</artifactId>
  <version>0.2.0</version>
  <description>Runs a tilepass package or drop-in, on a desktop JVM or on Android.</description>

  <properties>
    <!-- Android has all of Java 8's classes that the library uses. -->
    <maven.compiler.release>8</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <!-- An app brings its own: this one on a desktop, onnxruntime-android on a phone. -->
    <dependency>
      <groupId>com.microsoft.onnxruntime</groupId>
      <artifactId>onnxruntime</artifactId>
      <version>1.29.0</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.14.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource><directory>src/main/resources</directory></resource>
      <resource>
        <directory>../tilepass</directory>
        <includes><include>chips.csv</include></includes>
        <targetPath>tilepass</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
      <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
      <plugin><artifactId>maven-jar-plugin</artifactId><version>3.4.2</version></plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.2</version>
        <configuration>
          <!-- With a fixed heap and no optimising JIT, growth is the native libraries'. -->
          <argLine>-Xms128m -Xmx128m -XX:+AlwaysPreTouch -XX:+UseSerialGC -XX:TieredStopAtLevel=1</argLine>
          <environmentVariables>
            <ORT_DISABLE_TELEMETRY>1</ORT_DISABLE_TELEMETRY>
            <MALLOC_ARENA_MAX>1</MALLOC_ARENA_MAX>
            <!-- Fixed, so that large blocks go back to the system when they are freed. -->
            <MALLOC_MMAP_THRESHOLD_>131072</MALLOC_MMAP_THRESHOLD_>
          </environmentVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
